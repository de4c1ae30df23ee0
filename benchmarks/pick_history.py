"""`next` and every listing, on a state of 500,000 attempts and on one of 1,000. The two daemons are asked in turn.

python -m benchmarks.pick_history
"""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from cellsense.app.files import size_bytes
from cellsense.app.state import State
from cellsense.app.workflows.pick import calls
from cellsense.app.workflows.pick.attempts import AttemptLog
from cellsense.core.clock import utc
from cellsense.drivers.jpeg import RECORDING_QUALITY, to_jpeg
from cellsense.simulator.pick.scene import BinScene
from tests.pick import cells
from tests.pick.past import calibrated_cell, store_service

SIZES = {"small": 1000, "large": 500_000}
CALLS_IN_THE_BUDGET = 12_000  # as many as fill the default one at 640 x 480
WITH_TILES = 2000  # the latest attempts, which are learned from; tiles for all would take gigabytes
PICKS, ROUNDS = 20, 40


async def prepare(folder, count):
    """Prints the CPU time that it takes to count the attempts at the first start, and the tally at every later one."""
    store_service(folder, count, time.time())
    state, tile = State(folder), to_jpeg(BinScene(7).picture(0)[200:312, 260:372], RECORDING_QUALITY)
    await state.execute("UPDATE pick_attempts SET tile = ? WHERE id > ?", [tile, count - WITH_TILES])
    await store_calls(state, count)
    log, times_ms, size = AttemptLog(state, "pick", count), [], await database_bytes(state)
    for _ in range(ROUNDS):
        started_s = time.process_time()
        await log.start()
        await log.tally("default")
        await log.recent("default")
        times_ms.append(1000 * (time.process_time() - started_s))
    figures = {"first_start_ms": round(times_ms[0]), "tally_at_start_ms": round(statistics.median(times_ms), 2)}
    print(json.dumps({"attempts": count, "bytes_a_total": (await database_bytes(state) - size) // count} | figures))
    state.close()


async def database_bytes(state):
    [row] = await state.query("SELECT page_count * page_size AS size FROM pragma_page_count, pragma_page_size")
    return row["size"]


async def store_calls(state, count):
    """Records without their files. One in ten is a refusal."""
    facts = {"time_utc": utc(0), "ended_utc": utc(0), "link": "rest", "address": "", "model": "simulated"}
    reply, picture = {"status": "empty", "detail": "Refill the bin."}, {"margin_px": [[123.4, 234.5]] * 300}
    record = calls.StoredCall(**facts, reply=reply, part={"name": "default"}, calibration=None, picture=picture)
    rows = [
        (*((pick_id, "other") if pick_id % 10 else (None, "refused")), record.model_dump_json())
        for pick_id in range(max(count - CALLS_IN_THE_BUDGET, 1), count)
    ]
    await state.create(calls.SCHEMA)
    sql = "INSERT INTO pick_calls VALUES (NULL, 'pick', ?, ?, 74000, 80000, ?)"
    await state.transaction(lambda database: database.executemany(sql, rows))


def timed_pick(cell):
    cell.scene.fill()
    cell.settle()
    started_s = time.perf_counter()
    reply = cell.next()
    answered_s = time.perf_counter()
    cell.call("outcome", pick_id=reply["pick_id"], result="success")
    return answered_s - started_s, time.perf_counter() - answered_s


def timed_request(cell, path, query):
    started_s = time.perf_counter()
    cell.daemon.http.get(path, params=query).raise_for_status()
    return time.perf_counter() - started_s


def show(name, times_s):
    small, large = (1000 * statistics.median(each) for each in zip(*times_s, strict=True))
    print(
        json.dumps(
            {"call": name, "small_ms": round(small, 1), "large_ms": round(large, 1), "ratio": round(large / small, 2)}
        )
    )


def main():
    cells.CELL += "kept_attempts = 1_000_000\n"
    listings = [(name, {}) for name in ("history", "attempts", "refusals", "figures", "figures_csv")]
    listings += [("attempts", {"result": "aborted"}), ("attempt", {"pick_id": 999})]
    listings += [("figures", {"from_utc": utc(time.time() - days * 86_400)}) for days in (30, 365)]
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        for name, count in SIZES.items():  # before any camera runs, whose thread would count as CPU time
            asyncio.run(prepare(Path(temporary, name, "state"), count))
        both = [stack.enter_context(calibrated_cell(Path(temporary, name), count)) for name, count in SIZES.items()]
        picks = [[timed_pick(cell) for cell in both] for _ in range(PICKS)]
        pictures = Path(temporary, "small/state/pipelines/pick/pictures")
        print(json.dumps({"kb_a_picture": round(size_bytes(pictures) / len(list(pictures.iterdir())) / 1000)}))
        for index, name in enumerate(("next", "outcome")):
            show(name, [[times_s[index] for times_s in pair] for pair in picks])
        for path, query in [*((f"/api/v1/pipelines/pick/{name}", query) for name, query in listings), ("/metrics", {})]:
            times_s = [[timed_request(cell, path, query) for cell in both] for _ in range(ROUNDS)]
            show(f"{path.rpartition('/')[2]} {query or ''}".strip(), times_s)


if __name__ == "__main__":
    main()
