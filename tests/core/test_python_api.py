import signal
import subprocess
import sys
from itertools import islice

import pytest

import cellsense
from tests.harness import cellsense as command_line


def test_importing_it_loads_no_library_and_every_public_name_exists():
    script = "import sys; before = {*sys.modules}; import cellsense; print(*{*sys.modules} - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"cellsense"}
    assert all(hasattr(cellsense, name) for name in cellsense.__all__)
    assert command_line("--version").stdout == f"cellsense {cellsense.__version__}\n"


def test_a_client_reads_commands_and_streams_and_its_recording_opens(cell):
    with cellsense.Client(cell.url + "/") as client:
        assert client.result("force")["topic"] == "force"
        client.command("recordings/start", name="a shift")
        stream = client.stream("force", "finger")
        live = list(islice(stream, 300))
        assert {message["topic"] for message in live} == {"force", "finger"}
        client.command("recordings/stop")
        assert client.command("recordings/export", name="a shift", topic="finger").startswith(b"\xef\xbb\xbf")

        for refused in (lambda: client.command("pipelines/nope/tare"), lambda: client.stream("nope")):
            with pytest.raises(cellsense.CommandError, match="there is no") as error:
                refused()
            assert error.value.code == 404

        cell.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(ConnectionError):
                list(stream)
        finally:
            cell.process.send_signal(signal.SIGCONT)

    folder = cell.state / "recordings/a shift"
    with cellsense.open_recording(folder) as recording:
        assert recording.pipelines == {"force": "force"}
        recorded = list(recording)
    assert all(message in recorded for message in live[:20])
    assert list(cellsense.infer("force", str(folder))) == command_line("infer", "force", folder).lines
    with pytest.raises(cellsense.InputError, match="has no topic 'nope'"):
        recording.messages("nope")


def test_what_is_no_input_is_an_input_error(tmp_path):
    with pytest.raises(cellsense.InputError, match="does not exist"):
        next(cellsense.infer("force", tmp_path / "absent.csv"))
    with pytest.raises(cellsense.InputError):
        cellsense.open_recording(tmp_path)
