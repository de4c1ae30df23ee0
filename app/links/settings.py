"""The `[links]` tables of cell.toml."""

from pydantic import BaseModel


class LinkSettings(BaseModel, extra="forbid"):
    pass
