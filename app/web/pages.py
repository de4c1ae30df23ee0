"""The dashboard's pages."""

from fastapi import FastAPI

from app.cell import Cell


def add_pages(app: FastAPI, cell: Cell) -> None:
    pass
