"""Installs the project as users do. It needs the package registry, so CI runs it apart from the other tests."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cellsense.app.cli import COMMANDS
from tests.harness import Daemon, receive

PROJECT = Path(__file__).resolve().parent.parent
TOPICS = ["force", "cursor", "pick", "emg", "emg.generated", "points"]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def environment(folder, *requirements):
    run("uv", "venv", "--python", sys.executable, folder)
    run("uv", "pip", "install", "--python", folder, *requirements)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--out-dir", folder, PROJECT)
    return next(folder.glob("*.whl"))


def test_the_wheel_and_a_git_url_install_the_same_files_under_one_name(wheel, tmp_path):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    assert {name.partition("/")[0] for name in names} == {"cellsense"}
    (installed,) = environment(tmp_path / "env", "--no-deps", f"git+{PROJECT.as_uri()}").glob("lib/*/*/cellsense")
    files = [str(path.relative_to(installed.parent)) for path in installed.rglob("*") if path.is_file()]
    assert sorted(files) == sorted(names)


def test_the_demo_runs_on_the_lowest_allowed_versions_beside_packages_of_our_folders_names(tmp_path):
    lowest = environment(tmp_path / "env", "--resolution", "lowest-direct", PROJECT)
    (packages,) = lowest.glob("lib/*/site-packages")
    for name in ("app", "core", "drivers", "inference", "simulator", "training"):
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text("raise ImportError('another project')")
    command = str(lowest / "bin/cellsense")
    for name in COMMANDS:
        assert "Usage" in run(command, name, "--help")

    demo = Daemon.demo(tmp_path)
    demo.arguments[0] = command
    with demo:
        for topic in TOPICS:
            demo.wait_for_result(topic)
        with demo.stream("force", "points.view") as stream:
            receive(stream, 50)
        for page in ("/", "/pipelines/pick", "/openapi.json", "/metrics", "/api/v1/cameras/bin_camera/frame.jpg"):
            demo.http.get(page).raise_for_status()
        demo.call("recordings/start", name="lowest")
        demo.call("recordings/stop")
        assert demo.post("pipelines/cursor/tune", gain="high").status_code == 422
    assert "Traceback" not in demo.log
