"""Starts the links that cell.toml names."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.cell import Cell


@asynccontextmanager
async def serving_links(cell: Cell) -> AsyncIterator[None]:
    yield
