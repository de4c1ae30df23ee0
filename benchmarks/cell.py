"""CellSense beside its peers, measured from outside: `python -m benchmarks.cell [PART...]`.

Needs root or user namespaces, and Debian's wrk, iproute2, python3-rospy, python3-rosmaster and python3-std-msgs.
"""

import argparse
import gc
import json
import os
import re
import subprocess
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
import uvloop

from benchmarks.rig.bench import CONTENDERS, running, work


def report(part, **figures):
    rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in figures.items()}
    print(json.dumps({"part": part} | rounded), flush=True)


def report_latency(part, rounds):
    """`hop_median_ms` leaves out the port: it runs from the driver's stamp on the sample to the result's arrival."""
    pooled = {key: np.concatenate([each["written"] for each in found]) for key, found in rounds.items()}
    for (contender, topic), found in rounds.items():
        ours, plain = (np.percentile(pooled.get((who, topic), np.nan), [50, 99]) for who in (contender, "plain"))
        figures = {
            "median_ms": ours[0],
            "p99_ms": ours[1],
            "max_ms": pooled[contender, topic].max(),
            "lost": sum(each["lost"] for each in found),
        }
        figures |= {"hop_median_ms": np.median(np.concatenate([each["stamped"] for each in found]))}
        figures |= {"rate_hz": np.mean([each["rate_hz"] for each in found])}
        figures |= {"median_to_plain": ours[0] / plain[0], "p99_to_plain": ours[1] / plain[1]}
        report(part, contender=contender, topic=topic, **figures)


async def alone(options):
    rounds = defaultdict(list)
    for contender in options.contenders * options.rounds:
        async with running(contender) as bench:
            for topic, found in (await bench.measure(options.seconds)).items():
                rounds[contender, topic].append(found)
    report_latency("alone", rounds)


async def load(options):
    rounds = defaultdict(list)
    for contender in [each for each in ("cellsense", "plain") if each in options.contenders] * options.rounds:
        async with running(contender, load=True) as bench:
            first_s = min(bench.first_ok_s().values())
            await work(bench)
            before, since_s = await bench.dashboard(), time.monotonic()
            for topic, found in (await bench.measure(options.seconds * 2)).items():
                rounds[contender, topic].append(found)
            after, seconds = await bench.dashboard(), time.monotonic() - since_s
            heavy = ("points", "pick", "emg.generated")
            rates = {f"{topic}_hz": (after.get(topic, 0) - before.get(topic, 0)) / seconds for topic in heavy}
            report("cost", contender=contender, cores=bench.cores, pss_mb=bench.pss_mb(), first_s=first_s, **rates)
            pings_ms = await bench.pings_ms(options.seconds * 2)  # afterwards, since the pings cost time themselves
            report("stall", contender=contender, longest_ms=pings_ms.max(), over_10_ms=int((pings_ms > 10).sum()))
            report("work", contender=contender, picks=await bench.cobot(), training=bench.is_training())
            report("rest", contender=contender, **await read_over_rest(bench, options.seconds))
    report_latency("load", rounds)


async def black_box(options):
    """Five pipelines and nothing else, for long enough to fill it."""
    for enabled in (False, True):
        async with running("cellsense", load=True, black_box=enabled) as bench:
            await bench.measure(35)
            report("black_box", enabled=enabled, cores=bench.cores, pss_mb=bench.pss_mb())


async def read_over_rest(bench, seconds):
    url = f"{bench.url}/api/v1/results/force"
    wrk = await bench.spawn("wrk", "-t1", "-c8", f"-d{seconds}s", "--latency", url, stdout=subprocess.PIPE)
    text = (await wrk.stdout.read()).decode()
    assert "Non-2xx" not in text, text
    p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", text).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", text)[1])
    return {"reads_per_s": rate, "p99_ms": float(p99) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]}


async def clients(options):
    """Long enough for the stalled clients' queues to fill, and short of the 40 s after which they are cut off."""
    async with running("cellsense") as bench:
        counts, memory_mb = await bench.audience("force,cursor,finger,imu", reading=90, stalled=10), []
        for seconds in (18, 15):
            await bench.measure(seconds)
            memory_mb.append(round(bench.pss_mb(), 1))
        seen = await counts()
        gaps = seen.pop("gaps")
        report("clients", messages=sum(seen.values()), gaps=gaps, pss_mb=memory_mb, cores=bench.cores)


async def fingers(options):
    for count in (1, 10):
        async with running("cellsense", fingers=count, imu=False) as bench:
            lost = sum(found["lost"] for found in (await bench.measure(options.seconds)).values())
            report("fingers", fingers=count, cores=bench.cores, pss_mb=bench.pss_mb(), lost=lost)


PARTS = {part.__name__: part for part in (alone, load, black_box, clients, fingers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    # The rig stands for hardware and for another machine, so its own waits must not count. Its children get no favour.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    gc.disable()
    for name in options.parts or PARTS:
        uvloop.run(PARTS[name](options))
