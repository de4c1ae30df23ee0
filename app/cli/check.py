"""`cellsense check`."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
import uvloop

from cellsense.app.cell import Cell
from cellsense.app.cli.options import DEFAULT_CONFIG, Config, StateFolder
from cellsense.app.daemon import configure, listen
from cellsense.app.database import naming_damage, open_database
from cellsense.app.serve_links import make_link
from cellsense.app.settings import Settings, load_settings
from cellsense.app.state import MODELS, lock
from cellsense.core.console import emit
from cellsense.core.errors import DeviceError, InputError
from cellsense.inference.checks import check_model

MEASURE_RATES_S = 1.0

Finding = tuple[str, bool, str]  # what was tried, whether it works, and what was seen or what to fix


def check(
    config: Config = DEFAULT_CONFIG,
    state: StateFolder = None,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long devices get to come up.")] = 10,
) -> None:
    """Try what `run` would load, without publishing or changing its state. Exits with 1 if anything is wrong."""
    settings = load_settings(config)
    folder = state or settings.state
    logging.disable(logging.WARNING)  # the findings say the same
    with TemporaryDirectory() as scratch:
        settings.state, is_new = Path(scratch), not any(folder.glob("*"))
        running = not is_new and _in_use(folder)
        seen = f"{folder} is in use, so the devices and ports of its daemon were not tried" if running else str(folder)
        try_state = partial(_check_writable, folder) if is_new else partial(_copy_state, folder, settings.state)
        findings = [_attempt("state", try_state, seen)]
        findings += uvloop.run(_try_models(settings) if running else _try_cell(settings, seconds))
    if not settings.pipelines:
        findings.append(("pipelines", False, "there is none; add a [devices.NAME] and a [pipelines.NAME] table"))
    for part, works, detail in findings:
        emit({"check": part, "ok": works, "detail": detail})
    raise typer.Exit(not all(works for _, works, _ in findings))


def _attempt(part: str, action: Callable[[], object], detail: str) -> Finding:
    try:
        action()
    except (InputError, OSError) as error:
        return part, False, str(error)
    return part, True, detail


def _in_use(folder: Path) -> bool:
    with suppress(OSError):  # the finding on the state says why it cannot be opened
        try:
            lock(folder).close()
        except InputError:
            return True
    return False


def _check_writable(folder: Path) -> None:
    """A new state folder is left unmade: `restore` needs an empty one, and the daemon may run as another user."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
        raise InputError(f"{nearest} is not a folder that this user may write to, so the state cannot be kept")


def _copy_state(folder: Path, copy: Path) -> None:
    """The models, calibrations and parts that a start loads. Pauses are left out, so that every pipeline is tried."""
    with closing(open_database(folder)) as original, closing(open_database(copy)) as database, naming_damage():
        rows = original.execute("SELECT key, value FROM settings WHERE key NOT LIKE 'running/%'")
        with database:
            database.executemany("INSERT INTO settings VALUES (?, ?)", rows)
    if (folder / MODELS).exists():
        shutil.copytree(folder / MODELS, copy / MODELS)


async def _try_models(settings: Settings) -> list[Finding]:
    """Beside a running daemon. A second reader of a serial port would take bytes from the first."""
    cell, findings = Cell(settings), []
    with closing(cell.state):
        for name, pipeline in settings.pipelines.items():
            model = await cell.models.starting_model(name, pipeline)
            seen = f"the model {model.name} opens"
            findings.append(_attempt(f"pipelines.{name}", partial(check_model, model, pipeline), seen))
    return findings


async def _try_cell(settings: Settings, seconds: float) -> list[Finding]:
    cell, deadline_s = Cell(settings), time.monotonic() + seconds
    http = _attempt("http", lambda: _try_http(cell), settings.http.url)
    async with cell.running():
        while time.monotonic() < deadline_s and not all(works for _, works, _ in _findings(cell)):
            await asyncio.sleep(0.2)
        await asyncio.sleep(MEASURE_RATES_S)
        links = [_try_link(cell, name) for name, link in settings.links if link]
        return [http, *_findings(cell), *await asyncio.gather(*links)]


async def _try_link(cell: Cell, name: str) -> Finding:
    try:
        return f"links.{name}", True, await make_link(cell, name).probe()
    except (InputError, DeviceError) as error:
        return f"links.{name}", False, str(error)


def _try_http(cell: Cell) -> None:
    with listen(cell.settings.http):
        configure(cell)


def _findings(cell: Cell) -> Iterator[Finding]:
    status = cell.status()
    for name, device in status["devices"].items():
        if cell.devices[name].waits_for_sender:  # no HTTP is served here, so nothing can arrive
            yield f"devices.{name}", True, f"it will wait for samples at /api/v1/devices/{name}/push"
        elif device["state"] == "streaming":
            yield f"devices.{name}", True, _rate(device)
        else:
            yield f"devices.{name}", False, device["last_error"] or "no answer yet"
    for name, runner in cell.runners.items():
        pipeline = status["pipelines"][name]
        if pipeline["state"] in ("ok", "calibrating"):
            yield f"pipelines.{name}", True, f"{_rate(pipeline)} from the model {pipeline['model']}"
        elif pipeline["state"] == "stale" and cell.devices[runner.settings.device].waits_for_sender:
            yield f"pipelines.{name}", True, f"the model {pipeline['model']} opens"
        else:
            yield f"pipelines.{name}", False, f"{pipeline['state']}: {pipeline['detail']}"


def _rate(health: dict[str, Any]) -> str:
    return f"{health['rate_hz']:g} a second"
