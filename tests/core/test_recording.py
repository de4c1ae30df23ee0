import asyncio
import csv
import io
import json
import os
import resource
import threading
import time

import jsonschema
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader

from cellsense.app.recording.contents import ANY_OBJECT, sample_schema
from cellsense.app.schemas import flat_schema, result_model
from cellsense.core.commands import Refused
from cellsense.core.encoding import spreadsheet_cell
from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_finished, read_entries, read_messages
from cellsense.inference.registry import pipeline_class
from cellsense.kinds.registry import installed_kinds
from tests.harness import PATIENCE_S, Daemon, cellsense, receive, wait_for


def comparable(results):
    return [{key: value for key, value in result.items() if key != "seq"} for result in results]


def recorded(folder, topic="force"):
    return [message for _, message in read_messages(folder, topic) if message["status"] not in ("stale", "stopped")]


def wait_for_samples(cell, count):
    until = cell.result("finger")["seq"] + count
    wait_for(lambda: cell.result("finger")["seq"] > until)


def test_a_recording_replays_to_the_same_results_through_commands_swaps_and_parts(start_cell, force_toml, model_zip):
    cell = start_cell(force_toml + "[recording]\npart_mb = 0.1")
    cell.call("models/add", pipeline="force", name="copy", upload=cell.upload(model_zip))
    wait_for(lambda: cell.result("force")["contact"])
    cell.call("recordings/start", name="shift 1")
    for command in ("tare", "stop", "start"):
        wait_for_samples(cell, 70)
        cell.call(f"pipelines/force/{command}")
    cell.call("models/activate", pipeline="force", name="copy")
    wait_for_samples(cell, 100)
    cell.call("recordings/stop")

    folder = cell.state / "recordings/shift 1"
    live, parts = recorded(folder), sorted(folder.iterdir())
    assert {result["model"] for result in live} == {"biotac", "copy"}
    assert {result["status"] for result in live} == {"ok", "calibrating"}
    assert comparable(cellsense("infer", "force", folder).lines) == comparable(live)
    assert len(parts) > 1
    assert comparable(cellsense("infer", "force", parts[1]).lines) == comparable(recorded(parts[1]))

    source = f"[devices.finger]\ndriver='recording'\npath='{folder}'\nspeed=4\nrepeat=true\n"
    player = Daemon.run(cell.folder / "player", source + "[pipelines.force]\ndevice='finger'")
    with player, player.stream("force") as stream:
        again = {result["t_s"]: result for result in receive(stream, len(live) + 50)}
    assert comparable([again[result["t_s"]] for result in live]) == comparable(live)


def test_a_recording_is_indexed_mcap_with_schemas_and_exports_to_csv_that_infer_reads(cell, tmp_path):
    cell.call("recordings/start", name="=cmd")
    wait_for_samples(cell, 80)
    assert cell.post("recordings/remove", name="=cmd").status_code == 409
    other = cell.post("recordings/stop", name="another")
    assert other.status_code == 409 and cell.status()["recording"]["name"] == "=cmd"
    for _ in range(2):
        cell.call("recordings/stop", name="=cmd")
    assert cell.call("recordings/list")["recordings"][0]["cut_short"] is None
    part = cell.http.get("/api/v1/recordings/download", params={"name": "=cmd"}).content
    messages = list(make_reader(io.BytesIO(part), validate_crcs=True).iter_messages())
    assert {channel.topic for _, channel, _ in messages} == {"finger", "force", "force.journal"}
    for schema, _, message in messages[:10]:
        present = {key: value for key, value in json.loads(message.data).items() if value is not None}
        jsonschema.validate(present, json.loads(schema.data))

    table = cell.http.get("/api/v1/recordings/export", params={"name": "=cmd", "topic": "finger"})
    (tmp_path / "finger.csv").write_bytes(table.content)
    rows = list(csv.DictReader(cellsense("export", cell.state / "recordings/=cmd", "finger").stdout.splitlines()))
    assert len(cellsense("infer", "force", tmp_path / "finger.csv").lines) == len(rows) > 80
    cell.call("recordings/remove", name="=cmd")
    assert cell.call("recordings/list")["recordings"] == []


@pytest.mark.parametrize(("cell_text", "exported"), [("=1+1", "'=1+1"), (" @x", "' @x"), ("tip", "tip"), (-1.5, -1.5)])
def test_names_stay_text_in_a_spreadsheet(cell_text, exported):
    assert spreadsheet_cell(cell_text) == exported


@pytest.mark.parametrize("writer_too", [False, True])
def test_after_a_kill_at_most_the_last_second_is_gone_and_the_file_opens(cell, writer_too):
    cell.call("recordings/start", name="cut")
    wait_for_samples(cell, 200)
    children, killed_s = cell.children(), time.monotonic()
    for child in children * writer_too:
        child.kill()
    cell.kill()
    part = cell.state / "recordings/cut/part-00001.mcap"
    if writer_too:
        assert not is_finished(part)
        assert killed_s - recorded(part)[-1]["t_s"] < 1
        ended_s = part.stat().st_mtime
        assert "killed" in cell.start().call("recordings/list")["recordings"][0]["cut_short"]
        assert wait_for(lambda: cell.status()["alarms"])[0]["cause"].startswith("The recording cut was cut off")
        wait_for(lambda: is_finished(part) and part.parent.stat().st_mtime == ended_s)
    wait_for(lambda: is_finished(part))
    assert make_reader(io.BytesIO(part.read_bytes())).get_summary().statistics.message_count > 200
    assert killed_s - cellsense("infer", "force", part).lines[-1]["t_s"] < 1

    @given(st.integers(0, part.stat().st_size - 1))
    def any_cut_reads_as_a_beginning(size):
        (cell.folder / "cut.mcap").write_bytes(part.read_bytes()[:size])
        entries = list(read_entries(cell.folder / "cut.mcap"))
        assert entries == list(read_entries(part))[: len(entries)]

    any_cut_reads_as_a_beginning()
    (cell.folder / "damaged.mcap").write_bytes(part.read_bytes()[:9000] + part.read_bytes()[9100:])
    with pytest.raises(InputError, match="damaged"):
        list(read_entries(cell.folder / "damaged.mcap"))


def test_at_the_quota_the_recording_stops_with_an_error_and_nothing_else_does(start_cell, force_toml):
    cell = start_cell(force_toml + "[recording]\nquota_mb = 0.25")
    cell.call("recordings/start")
    assert "quota" in wait_for(lambda: cell.status()["recording"]["error"])
    listing = cell.call("recordings/list")
    assert 0 < listing["used_bytes"] <= listing["quota_bytes"]
    assert not listing["recordings"][0]["active"]
    assert "quota" in listing["recordings"][0]["cut_short"]
    cell.wait_for_result("force")

    (cell.state / "recordings" / listing["recordings"][0]["name"] / "part-00002.mcap").write_bytes(bytes(1 << 18))
    assert "did not start: recordings have reached" in cell.post("recordings/start", name="more").json()["error"]
    assert len(cell.call("recordings/list")["recordings"]) == 1


def test_with_drop_oldest_it_goes_on_within_the_quota(start_cell, force_toml):
    cell = start_cell(force_toml + "[recording]\nquota_mb = 0.5\npart_mb = 0.05\ndrop_oldest = true")
    cell.call("recordings/start", name="loop")
    wait_for(lambda: cell.status()["recording"]["bytes"] > 600_000)
    cell.call("recordings/stop")
    listing = cell.call("recordings/list")
    assert listing["used_bytes"] <= listing["quota_bytes"]
    assert "part-00001.mcap" not in listing["recordings"][0]["parts"]
    assert cellsense("infer", "force", cell.state / "recordings/loop").lines


def test_a_restart_marks_the_recording_as_cut_short_and_an_empty_topic_is_not_exported(cell, finger):
    finger.silent = True
    cell.wait_for_result("force", "stale")
    cell.call("recordings/start", name="night", topics=["finger"])
    cell.stop()
    assert cell.start().call("recordings/list")["recordings"][0]["cut_short"] == "CellSense was shut down"
    assert "nothing to export" in cell.post("recordings/export", name="night", topic="finger").json()["error"]


def test_a_writer_that_cannot_start_is_an_error_and_the_next_try_works(cell):
    daemon = psutil.Process(cell.process.pid)
    cell.status()  # opens the connection, while a descriptor is still to be had
    limits = daemon.rlimit(resource.RLIMIT_NOFILE)
    taken = {int(name) for name in os.listdir(f"/proc/{daemon.pid}/fd")}  # noqa: PTH208
    third_free = [number for number in range(1000) if number not in taken][2]
    daemon.rlimit(resource.RLIMIT_NOFILE, (third_free, limits[1]))  # enough for a file, but not for a process
    assert "did not start: Too many open files" in cell.post("recordings/start", name="first").json()["error"]
    daemon.rlimit(resource.RLIMIT_NOFILE, limits)
    cell.call("recordings/start", name="second")
    assert [recording["name"] for recording in cell.call("recordings/list")["recordings"]] == ["second"]


async def test_a_pipeline_whose_state_cannot_be_recorded_is_an_error_and_no_hang(cell_in_process, monkeypatch):
    cell = cell_in_process(
        "devices.finger = { driver = 'push', samples = 'tactile' }\npipelines.force.device = 'finger'"
    )
    async with cell.running():
        monkeypatch.setattr(pipeline_class("force"), "snapshot", lambda self: {"seen": {"a set"}})
        with pytest.raises(Refused, match="did not start"):
            await asyncio.wait_for(cell.recorder.start(cell.state.recordings / "first", []), PATIENCE_S)
        assert cell.recorder.folder is None


def test_stop_says_so_if_the_end_of_the_recording_was_not_written(cell):
    before = set(cell.children())
    cell.call("recordings/start", name="short")
    (writer,) = set(cell.children()) - before
    writer.suspend()
    threading.Timer(1, writer.kill).start()
    assert "short stopped" in cell.post("recordings/stop").json()["error"]


def viewer_reads(schema):
    """The rules of the JSON schema parser in Foxglove and Lichtblick."""
    if schema["type"] == "array":
        return schema["items"]["type"] != "array" and viewer_reads(schema["items"])
    if schema["type"] == "object":
        return all(map(viewer_reads, schema["properties"].values()))
    return schema["type"] in ("boolean", "integer", "number", "string")


@pytest.mark.parametrize("kind", installed_kinds())
def test_every_channel_has_a_schema_that_viewers_read(kind):
    for cls in (pipeline_class(kind), *pipeline_class(kind).companions.values()):
        assert viewer_reads(flat_schema(result_model(cls)))
        assert viewer_reads(sample_schema(cls.sample_type)[1])
    assert viewer_reads(ANY_OBJECT)


@pytest.mark.parametrize("harm", [psutil.Process.kill, psutil.Process.suspend])
def test_a_recording_still_starts_when_the_process_that_forks_helpers_is_lost(cell, harm):
    [fork_server] = cell.children()
    harm(fork_server)
    cell.call("recordings/start", name="all the same")
    cell.call("recordings/stop")
    assert is_finished(cell.state / "recordings/all the same/part-00001.mcap")
    assert cell.stop() == 0 and not fork_server.is_running()


def test_an_ended_helper_leaves_no_descriptor_behind(cell):
    counts = []
    for name in "abcd":
        cell.call("recordings/start", name=name)
        cell.call("recordings/stop")
        cell.status()  # by now the daemon has closed what it is going to
        counts.append(psutil.Process(cell.process.pid).num_fds())
    assert min(counts[2:]) <= counts[0]
