"""Times features through the interfaces that users call, on a small input and on one ten times as large.

python -m benchmarks.features [GROUP...] [--cpu]

A group is a generator that writes its inputs and yields its cases. Each is timed once, before the generator goes on.
A command's time includes its start. Live streams, links and the history of picks have benchmarks of their own.
"""

import argparse
import sys
import time
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.features import with_daemon, without_daemon

GROUPS = {
    "tables": without_daemon.tables,
    "wearers": without_daemon.wearers,
    "pictures": without_daemon.pictures,
    "calibration": without_daemon.calibration,
    "service": with_daemon.service,
    "workflows": with_daemon.workflows,
    "robot": with_daemon.robot,
}
SMALL, LARGE = 1, 10
HEADINGS = ["Feature", "Through", "Counted in", "Small", "Seconds", "Large", "Seconds"]


def cpu_s():
    """Of this process and all below it, living or ended."""
    total_s, own = 0.0, psutil.Process()
    for process in [own, *own.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total_s += times.user + times.system + times.children_user + times.children_system
    return total_s


def measure(group, scale, clock):
    """For each case: its names, and then the count and the seconds."""
    figures = {}
    with (
        redirect_stdout(sys.stderr),  # the harness prints each daemon's log
        TemporaryDirectory() as folder,
        closing(group(Path(folder), scale)) as cases,
    ):
        for case in cases:
            started_s = clock()
            done = case.work()
            seconds = clock() - started_s
            assert done, f"nothing came of {case.feature} through {case.interface}"
            figures[case.feature, case.interface, case.unit] = f"{done:,}", f"{seconds:.2f}"
    return figures


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all processes, for a busy machine")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    for name in options.groups or GROUPS:
        clock = cpu_s if options.cpu else time.perf_counter
        small, large = (measure(GROUPS[name], scale, clock) for scale in (SMALL, LARGE))
        for names in small:
            print_row([*names, *small[names], *large[names]])


if __name__ == "__main__":
    main()
