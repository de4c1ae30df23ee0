"""The demo's other process. It prints `ready` once the cell's devices are there, and ends with its standard input."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

import uvloop

from drivers.errors import InputError
from simulator.cell import simulated_cell
from simulator.stages import Stage, recorded, synthetic


async def act(stage: Stage, url: str, token: str | None) -> None:
    for prepare in stage.commissioning:
        await prepare(url, token)
    await asyncio.gather(*(actor(url, token) for actor in stage.actors))


async def play(folder: Path, stage: Stage, url: str) -> None:
    parent = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(parent), sys.stdin)
    async with simulated_cell(folder, stage), asyncio.TaskGroup() as tasks:
        print("ready", flush=True)
        acting = tasks.create_task(act(stage, url, os.environ.get("CELLSENSE_TOKEN")))
        await parent.read()
        acting.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where cell.toml and the ports go")
    parser.add_argument("--url", required=True, help="the daemon's address")
    parser.add_argument("--recordings", type=Path, help="play the real recordings in this folder")
    parser.add_argument("--no-cobot", action="store_true", help="send no commands but the calibration's")
    options = parser.parse_args()
    try:
        stage = recorded(options.recordings) if options.recordings else synthetic()
    except InputError as error:
        sys.exit(str(error))
    if options.no_cobot:
        stage.actors.clear()
    options.folder.mkdir(parents=True, exist_ok=True)
    uvloop.run(play(options.folder, stage, options.url))


if __name__ == "__main__":
    main()
