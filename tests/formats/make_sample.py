"""Uses a release's demo, and packs its state folder with what that release then said about it.

python -m tests.formats.make_sample PATH/TO/THE/RELEASE/bin/cellsense tests/formats/format-1.tar.xz
"""

import json
import sys
import tarfile
import tempfile

from tests.harness import Daemon, wait_for

CAMERA_PORT = 18765  # a calibration belongs to a camera's address, so the sample needs this one again
LISTINGS = [
    *(("models/list", {"pipeline": name}) for name in ("force", "emg")),
    ("pipelines/pick/parts", {}),
    ("pipelines/pick/attempts", {}),
    ("pipelines/points/frame", {"id": 1}),
    ("pipelines/cursor/tune", {}),
    ("recordings/list", {}),
    ("jobs/list", {}),
]


def use(cell):
    wait_for(lambda: len(cell.call("pipelines/pick/attempts")["attempts"]) > 4, 300)
    cell.call("pipelines/pick/save_part", name="bolt", length_mm=42.5, height_mm=12.5)
    cell.call("pipelines/cursor/tune", gain=2.5, heading_deg=30)
    (frame,) = cell.call("pipelines/points/capture")["ids"]
    cell.call("pipelines/points/name_points", names=["wrist", "elbow"])
    cell.call("pipelines/points/confirm", id=frame, points={"wrist": {"x": 10.5, "y": 20}, "elbow": {"visible": False}})

    archive = cell.folder / "model.zip"
    archive.write_bytes(cell.post("models/download", pipeline="force", name="biotac").content)
    cell.call("models/add", pipeline="force", name="my finger", upload=cell.upload(archive))
    cell.call("models/activate", pipeline="force", name="my finger")
    cell.call("jobs/start", pipeline="force", name="no data", uploads=[cell.upload(archive)])
    cell.call("pipelines/emg/cue", wearer="Ada", rounds=2, hold_s=2)
    fitted = wait_for(lambda: cell.call("pipelines/emg/cues")["fitted"], 300)
    cell.call("models/activate", pipeline="emg", name=fitted["profile"])
    wait_for(lambda: cell.status()["job"]["state"] != "running")

    cell.call("recordings/start", name="shift")
    until = cell.result("points")["seq"] + 4, cell.result("force")["seq"] + 50
    wait_for(lambda: cell.result("points")["seq"] > until[0] and cell.result("force")["seq"] > until[1])
    cell.call("recordings/stop")
    cell.call("pipelines/pick/stop")


def main(command, archive):
    with tempfile.TemporaryDirectory() as folder:
        busy, quiet = Daemon.demo(folder), Daemon.demo(folder, "--no-cobot")
        busy.arguments[0] = quiet.arguments[0] = command
        (busy.state / "simulator").mkdir(parents=True)
        (busy.state / "simulator/bin_camera.port").write_text(str(CAMERA_PORT))
        with busy:
            use(busy)
        with quiet:
            listings = [*LISTINGS, ("audit/list", {})]
            said = [[path, request, quiet.call(path, **request)] for path, request in listings]
        (busy.state / "said.json").write_text(json.dumps(said))
        (busy.state / "simulator/cell.toml").unlink()  # the demo writes it anew, with this machine's paths
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(busy.state, "state", filter=lambda entry: None if entry.issym() else entry)


if __name__ == "__main__":
    main(*sys.argv[1:])
