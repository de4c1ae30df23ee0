"""`cellsense init`. The comments come from the settings themselves, so they cannot fall behind."""

import asyncio
import json
import sys
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from cellsense.app.cli.devices import Probe
from cellsense.app.cli.options import DEFAULT_CONFIG, Config
from cellsense.app.links.settings import LinkSettings
from cellsense.app.settings import HttpSettings, RecorderSettings
from cellsense.core.console import emit
from cellsense.core.errors import InputError
from cellsense.core.validation import nested_model
from cellsense.drivers.discovery import Found, discover, examine
from cellsense.drivers.registry import installed_drivers
from cellsense.inference.model import Runtime
from cellsense.inference.registry import pipeline_class
from cellsense.kinds.registry import installed_kinds

HEADER = """## A CellSense cell. Try it with `cellsense check`, then start it with `cellsense run`.
## A key behind one # shows its default, or ... where it has none. Paths are relative to this file.

## Shown on every page.
name = "Cell"
## Where calibrations, attempts, labels, models and recordings are kept.
# state = "~/.local/state/cellsense"
"""


def init(
    ports: Annotated[list[str] | None, typer.Argument(help="Ask what is on these serial ports.")] = None,
    config: Config = DEFAULT_CONFIG,
    probe: Probe = None,
) -> None:
    """Write a commented cell.toml with the devices that are plugged in. The others are there to uncomment."""
    if config.exists():
        raise InputError(f"{config} exists already; move it away, or name another with --config")
    listed = asyncio.run(examine(ports) if ports else discover(bool(probe)))
    found = [device for device in listed if device.driver]
    tables = [HEADER, *_device_tables(found)]
    tables += [_table("http", HttpSettings, {}), _table("onnx", Runtime, {})]
    tables += [_table("recording", RecorderSettings, {}), *_subtables("links", LinkSettings)]
    config.write_text("\n".join(tables), encoding="utf-8")
    emit({"config": str(config), "devices": [device.path for device in found]})
    unopened = [device.path for device in listed if device.usb_id and not device.driver]
    if unopened and not (ports or probe):
        advice = f"Fill in a sensor's port in {config}, or remove it and run `cellsense init PORT...`."
        print(f"Not opened, in case other equipment is on them: {', '.join(unopened)}. {advice}", file=sys.stderr)


def _device_tables(found: list[Found]) -> Iterator[str]:
    drivers = sorted(installed_drivers(), key=lambda item: item[1].probe_order)
    for driver, cls in [(name, cls) for name, cls in drivers if cls.usual_name]:
        usual_name, kinds = (
            cls.usual_name,
            [kind for kind in installed_kinds() if pipeline_class(kind).takes(cls.sample_type)],
        )
        devices = [device for device in found if device.driver == driver]
        for index, device in enumerate(devices or [None]):
            number = str(index + 1) if index else ""
            values = {"driver": driver} | (_device_values(device) if device else {})
            yield _table(f"devices.{usual_name}{number}", cls.Settings, values, bool(device))
            for place, kind in enumerate(kinds):  # one camera is taken to look at the bin, a second at the arm
                used = bool(device) and place == index % len(kinds)
                name = kind + (number if index >= len(kinds) else "")
                if used or len(devices) <= place:
                    settings, values = pipeline_class(kind).Settings, {"kind": kind, "device": usual_name + number}
                    yield _table(f"pipelines.{name}", settings, values, used)
                    yield from _subtables(f"pipelines.{name}", settings)


def _device_values(device: Found) -> dict[str, Any]:
    return {"source" if device.kind == "camera" else "port": device.path} | device.settings


def _table(name: str, cls: type[BaseModel], values: dict[str, Any], used: bool = True) -> str:
    off = "" if used else "# "
    lines = [f"{off}[{name}]"]
    for key, field in cls.model_fields.items():
        if not nested_model(field.annotation):
            lines += textwrap.wrap(field.description or "", 110, initial_indent="## ", subsequent_indent="## ")
            value = values.get(key, None if field.is_required() else field.get_default(call_default_factory=True))
            text = "..." if value is None else json.dumps(to_jsonable_python(value), ensure_ascii=False)
            lines.append(f"{off if key in values else '# '}{key} = {text}")
    return "\n".join(lines) + "\n"


def _subtables(name: str, cls: type[BaseModel]) -> Iterator[str]:
    for key, field in cls.model_fields.items():
        if nested := nested_model(field.annotation):
            yield (f"## {field.description}\n" if field.description else "") + _table(
                f"{name}.{key}", nested, {}, False
            )
