import re
import tomllib

import pytest

from cellsense.app.settings import load_settings
from cellsense.core.errors import InputError
from tests.harness import cellsense, free_port

FINGER = '[devices.finger]\ndriver = "biotac"\nport = "/nowhere"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **how):
        (tmp_path / "cell.toml").write_text(text, **how)
        return load_settings(tmp_path / "cell.toml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[http]\nport = 'eighty'", "http.port: expected a whole number"),
        ("[http]\nprot = 80", "http.prot: unknown key; expected one of host, port"),
        ("nmae = 'x'", "nmae: unknown key; expected one of name"),
        ("_env_file = 'x'", "_env_file: unknown key"),
        ("name = ", "line 1"),
        (
            "[devices.finger]\ndriver = 'biotak'",
            "devices.finger.driver: found 'biotak'; expected one of basler, biotac",
        ),
        ("[devices.finger]\ndriver = 'biotac'", "devices.finger.port: this is required"),
        (
            FINGER + "[pipelines.force]\ndevice = 'thumb'",
            "pipelines.force.device: found 'thumb'; expected one of finger",
        ),
        (
            FINGER + "[pipelines.thumb]\ndevice = 'finger'",
            "pipelines.thumb.kind: found 'thumb'; expected one of cursor",
        ),
        (FINGER + "[pipelines.finger]\nkind = 'force'\ndevice = 'finger'", "the name 'finger' is taken"),
        ("[onnx]\nproviders = ['CUDA']", "onnx.providers: CUDA is not installed; expected some of"),
    ],
)
def test_a_mistake_names_the_key_and_what_was_expected(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_a_file_from_notepad_reads_like_a_clean_one(load):
    assert load('name = "Zelle Süd"\n' + FINGER, encoding="utf-8-sig", newline="\r\n").name == "Zelle Süd"


def test_the_environment_overrides_one_key_and_leaves_its_neighbours(load, monkeypatch):
    monkeypatch.setenv("CELLSENSE_HTTP__HOST", "0.0.0.0")
    monkeypatch.setenv("DEVICES", "none of ours")
    http = load("[http]\nhost = '127.0.0.1'\nport = 81").http
    assert (http.host, http.port, http.needs_token) == ("0.0.0.0", 81, True)


def test_init_writes_the_device_that_it_finds_and_check_passes_it(tmp_path, finger, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("CELLSENSE_HTTP__PORT", str(free_port()))
    cellsense("init", finger.path, cwd=tmp_path)
    written = tomllib.loads((tmp_path / "cell.toml").read_text())
    assert written["devices"] == {"finger": {"driver": "biotac", "port": str(finger.path)}}
    findings = cellsense("check", "--seconds", 60, cwd=tmp_path).lines
    assert [finding["check"] for finding in findings] == ["state", "http", "devices.finger", "pipelines.force"]
    assert "exists already" in cellsense("init", finger.path, cwd=tmp_path, check=False).stderr


def test_check_says_what_to_fix(tmp_path):
    rest = f"[pipelines.force]\ndevice = 'finger'\n[http]\nport = {free_port()}"
    (tmp_path / "cell.toml").write_text(f"state = 'state'\n{FINGER}{rest}")
    done = cellsense("check", "--seconds", 1, cwd=tmp_path, check=False)
    problems = {finding["check"]: finding["detail"] for finding in done.lines if not finding["ok"]}
    assert done.returncode == 1
    assert list(problems) == ["devices.finger", "pipelines.force"]
    assert "/nowhere" in problems["devices.finger"]
