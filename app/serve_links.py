"""Starts the links that cell.toml names."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pkgutil import resolve_name

from cellsense.app.cell import Cell
from cellsense.app.links.listener import Listener
from cellsense.app.links.publisher import Publisher

LINKS = {
    "modbus": "cellsense.app.links.modbus.server:ModbusServer",
    "socket": "cellsense.app.links.cobot_socket:CobotSocket",
    "mqtt": "cellsense.app.links.mqtt:MqttLink",
    "ros": "cellsense.app.links.ros:RosLink",
}
DISCONNECT_WITHIN_S = 0.2


def make_link(cell: Cell, name: str) -> Listener | Publisher:
    settings = getattr(cell.settings.links, name)
    link: Listener | Publisher = cell.build(resolve_name(LINKS[name]), settings=settings, cell_name=cell.settings.name)
    return link


@asynccontextmanager
async def serving_links(cell: Cell) -> AsyncIterator[None]:
    links = {name: make_link(cell, name) for name, settings in cell.settings.links if settings}
    cell.reports["links"] = lambda: {name: link.health() for name, link in links.items()}
    tasks = set()
    try:
        for link in links.values():
            await link.start()
            tasks.add(asyncio.create_task(link.run()))
        yield
    finally:
        while tasks:  # the second cancellation ends a link whose server does not answer its disconnection
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=DISCONNECT_WITHIN_S)
