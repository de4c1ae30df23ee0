"""Features that work on files."""

import json
import subprocess
from functools import partial

import cellsense
from benchmarks.features import inputs
from benchmarks.features.case import Case, count
from tests.harness import CELLSENSE


def output(*arguments, **options):
    """The lines that the command prints."""
    done = subprocess.run([CELLSENSE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def lines(*arguments, **options):
    return len(output(*arguments, **options))


def reply(*arguments):
    return json.loads(output(*arguments)[-1])


def inferred(kind, path, **options):
    """Work for `cellsense.infer`. Its libraries are loaded first, which a script does only once."""
    next(cellsense.infer(kind, path, **options))
    return lambda: count(cellsense.infer(kind, path, **options))


def tables(folder, scale):
    readings, columns = inputs.imu_readings(1000 * scale), inputs.FOREIGN_COLUMNS
    table, bag = inputs.foreign_table(folder / "log.csv", readings), inputs.imu_bag(folder / "imu.bag", readings)
    feature = "An IMU's table with other columns and units"
    yield Case(feature, "`infer --columns`", "rows", partial(lines, "infer", "cursor", table, "--columns", columns))
    piped = partial(lines, "infer", "cursor", "/dev/stdin", "--columns", columns, input=table.read_text())
    yield Case(feature, "`infer` from a pipe", "rows", piped)
    yield Case(feature, "`cellsense.infer`", "rows", inferred("cursor", table, columns=columns))
    pointing = partial(lines, "infer", "cursor", bag, "--mode", "point")
    yield Case("A ROS bag of an IMU", "`infer --mode point`", "samples", pointing)
    yield Case("A ROS bag of an IMU", "`cellsense.infer`", "samples", inferred("cursor", bag))


def wearers(folder, scale):
    rounds, profile = scale, folder / "profile"
    myo, other = inputs.cues(folder / "myo.csv", rounds), inputs.cues(folder / "other.csv", rounds, rate_hz=1000)
    holds = rounds * len(inputs.INTENTS)
    feature = "Four intents on a band of 1,000 Hz"
    yield Case(feature, "`adapt`", "holds", lambda: reply("adapt", other, "--out", profile) and holds)
    yield Case(feature, "`infer --model`", "results", partial(lines, "infer", "emg", other, "--model", profile))
    generate = ["generate", myo, "--cued", "--intent", "close", "--count", 3 * scale, "--out", folder / "set.csv"]
    yield Case("A generated data set", "`generate --cued`", "completions", lambda: reply(*generate)["completions"])


def pictures(folder, scale):
    depth = inputs.depth_files(folder / "depth", 3 * scale)
    yield Case("Depth files", "`infer --part-px`", "pictures", partial(lines, "infer", "pick", depth, "--part-px", 60))
    yield Case("Depth files", "`cellsense.infer`", "pictures", inferred("pick", depth, model="simulated"))
    video, geometry = inputs.arm_video(folder / "arm.avi", 4 * scale), folder / "geometry.json"
    geometry.write_text(json.dumps(inputs.GEOMETRY))
    measured = partial(lines, "infer", "points", video, "--geometry", geometry)
    yield Case("Angles and distances in a video", "`infer --geometry`", "frames", measured)
    as_table = partial(lines, "infer", "points", video, "--format", "deeplabcut")
    yield Case("Points as DeepLabCut's CSV", "`infer --format`", "frames", lambda: as_table() - 3)  # less the header


def calibration(folder, scale):
    photos = inputs.photos_with_poses(folder / "photos", views := 9 * scale)
    command = ["calibrate", photos, "--charuco", "7x5", "--square-mm", 30]
    yield Case("A lens from ChArUco photos", "`calibrate`", "photos", lambda: reply(*command) and views)
    placed = partial(reply, *command, "--poses", photos / "poses.csv")
    yield Case("A camera's pose from photos", "`calibrate --poses`", "photos", lambda: len(placed()["residuals_mm"]))
