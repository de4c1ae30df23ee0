"""Features of a running cell."""

import io
import json
import zipfile
from functools import partial
from itertools import islice

import cellsense
from benchmarks.features import inputs
from benchmarks.features.case import Case, count
from benchmarks.features.without_daemon import inferred, lines, reply
from cellsense.inference.emg.signal import WINDOW_ROWS
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.pick.commissioning import POSE_KEYS
from tests.harness import Daemon, in_background, wait_for

FINGER = """
[devices.finger]
driver = "push"
samples = "tactile"
[pipelines.force]
device = "finger"
"""
CAMERA = """
[devices.camera]
driver = "camera"
source = "{}"
fps = 1
timeout_s = 30
"""
BIN = """
[pipelines.pick]
device = "camera"
rate_hz = 1
"""
ARM_AND_BAND = """
[pipelines.points]
device = "camera"
[devices.armband]
driver = "push"
samples = "emg"
[pipelines.emg]
device = "armband"
"""
BATCH, PAGE = 50, 1000  # samples in a push, and entries in a listing


def service(folder, scale):
    events, attempts = 1900 * scale, 5000 * scale
    inputs.used_state(folder / "state", attempts, events)
    with Daemon.run(folder, FINGER) as daemon, cellsense.Client(daemon.url) as client:
        yield Case("Catching up on events", "REST", "events", partial(listed_events, daemon))
        caught_up = islice(client.events(after=0), events)
        yield Case("Catching up on events", "`Client.events`", "events", partial(count, caught_up))
        yield Case("Ended alarms", "REST", "alarms", lambda: len(daemon.call("alarms/list", limit=PAGE)["ended"]))
        calls = range(50 * scale)
        yield Case(
            "The newest result", "`Client.result`", "calls", lambda: count(client.result("force") for _ in calls)
        )
        yield from pushes(daemon, client, inputs.finger_samples(1500 * scale))
        yield Case("Saving the black box", "REST", "kB", partial(save_black_box, daemon))
        yield from recordings(daemon, client)
        backup = ["backup", folder / "cell.zip", "--state", daemon.state]
        yield Case("A backup of a running cell", "`backup`", "kB", lambda: reply(*backup)["bytes"] // 1000)
    restore = ["restore", folder / "cell.zip", "--state", folder / "restored"]
    kilobytes = (folder / "cell.zip").stat().st_size // 1000
    yield Case("Its restore", "`restore`", "kB", lambda: reply(*restore) and kilobytes)


def listed_events(daemon):
    total, after = 0, 0
    while events := daemon.call("events/list", after=after, limit=PAGE)["events"]:
        total, after = total + len(events), events[-1]["number"]
    return total


def pushes(daemon, client, samples):
    """A third goes each way, as fast as the daemon takes them, and all into the recording `shift`."""
    batches, command = [samples[at : at + BATCH] for at in range(0, len(samples), BATCH)], "devices/finger/push"
    share = len(batches) // 3

    def over_socket(path, **request):
        socket.send(json.dumps({"id": 1, "command": path, "request": request}))
        while "id" not in (message := json.loads(socket.recv())):
            pass
        return message["reply"]

    def push(send, batches):
        return sum(send(command, samples=batch)["accepted"] for batch in batches)

    daemon.call("recordings/start", name="shift")
    with daemon.stream("status") as socket:
        senders = {"WebSocket": over_socket, "REST": daemon.call, "`Client.command`": client.command}
        for number, (interface, send) in enumerate(senders.items()):
            work = partial(push, send, batches[number * share : (number + 1) * share])
            yield Case("Pushing a finger's samples, recorded", interface, "samples", work)
    daemon.call("recordings/stop")


def recordings(daemon, client):
    recording = daemon.state / "recordings/shift"
    yield Case("Replay", "`infer`", "results", partial(lines, "infer", "force", recording))
    yield Case("Replay", "`cellsense.infer`", "results", inferred("force", recording))
    opened = partial(cellsense.open_recording, recording)
    yield Case("Reading a recording", "`open_recording`", "samples", lambda: count(opened().messages("finger")))
    yield Case("Export as CSV", "`export`", "lines", partial(lines, "export", recording, "finger"))
    exported = partial(client.command, "recordings/export", name="shift", topic="finger")
    yield Case("Export as CSV", "REST", "lines", lambda: exported().count(b"\n"))
    stretch = partial(client.command, "recordings/messages", name="shift", from_s=0, to_s=10)
    yield Case("Watching a recording", "REST", "messages", lambda: len(stretch()))


def save_black_box(daemon):
    saved = daemon.state / "recordings" / daemon.call("recordings/save_black_box")["name"]
    return sum(part.stat().st_size for part in saved.glob("*.mcap")) // 1000


def workflows(folder, scale):
    """The camera plays a slow video, so that the pipelines do next to nothing else."""
    video = inputs.arm_video(folder / "arm.avi", 2)
    with Daemon.run(folder, CAMERA.format(video) + BIN + ARM_AND_BAND) as daemon:
        daemon.http.timeout = None  # a busy machine starves the workers, which have a low priority
        for name in ("pick", "points"):
            daemon.wait_for_result(name)
            daemon.call(f"pipelines/{name}/stop")
        yield from labels(daemon, folder, 4 * scale)
        yield from part_files(daemon, folder, 2 * scale)
        yield from profiles(daemon, folder, scale)


def labels(daemon, folder, frames):
    def add(archive):
        return daemon.call("pipelines/points/add_frames", uploads=[daemon.upload(archive)])["new"]

    def export():
        with zipfile.ZipFile(io.BytesIO(daemon.post("pipelines/points/export").content)) as archive:
            return count(name for name in archive.namelist() if not name.endswith(".json"))

    for tool, archive in inputs.label_archives(folder, frames):
        yield Case(f"Importing labels from {tool}", "REST", "frames", partial(add, archive))
    yield Case("Exporting labels", "REST", "frames", export)


def part_files(daemon, folder, parts):
    files = {f"part {number}": folder / f"{number}.part.zip" for number in range(parts)}
    for name in files:
        daemon.call("pipelines/pick/save_part", name=name, length_mm=40)

    def export(name):
        return files[name].write_bytes(daemon.post("pipelines/pick/export_part", name=name).raise_for_status().content)

    def import_copy(name):
        return daemon.call("pipelines/pick/import_part", upload=daemon.upload(files[name]), name=f"copy of {name}")

    yield Case("Exporting part files", "REST", "parts", lambda: count(map(export, files)))
    yield Case("Importing part files", "REST", "parts", lambda: count(map(import_copy, files)))


def profiles(daemon, folder, scale):
    def adapt(cues):
        daemon.call("pipelines/emg/adapt", wearer="Ada", upload=daemon.upload(cues))
        return scale * len(inputs.INTENTS)

    def generate():
        daemon.call("pipelines/emg/generate_data_set", profile=profile, count=scale)
        wait_for(lambda: not daemon.call("pipelines/emg/files")["generating"])
        return (
            daemon.post("pipelines/emg/download_data_set", profile=profile).raise_for_status().text.count("\n")
            // WINDOW_ROWS
        )

    yield Case(
        "Four intents on a Myo", "REST `adapt`", "holds", partial(adapt, inputs.cues(folder / "cues.csv", scale))
    )
    profile = daemon.call("pipelines/emg/files")["cues"][0]["profile"]
    yield Case("A generated data set", "REST", "completions", generate)


def robot(folder, scale):
    """The arm moves in no time, so this is the wait for still pictures at 30 frames a second, and then the fit."""
    visits = list(inputs.board_photos(6 * scale))
    shown = visits[-1][1]

    def report_poses():
        nonlocal shown
        for number, (pose, photo) in enumerate(visits, 1):
            shown, fields = photo, dict(zip(POSE_KEYS, pose, strict=True))
            report = daemon.call("pipelines/pick/report_pose", **fields, more_follow=number < len(visits))
        return report["poses"]

    with (
        in_background(CameraEmulator(lambda t_s: shown, 30)) as camera,
        Daemon.run(folder, CAMERA.format(camera.url).replace("fps = 1\n", "") + BIN) as daemon,
    ):
        daemon.wait_for_result("pick")
        daemon.call("pipelines/pick/begin_calibration")
        yield Case("The robot's calibration", "REST `report_pose`", "poses", report_poses)
