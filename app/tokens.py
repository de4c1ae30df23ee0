"""Named tokens. They live in a file of their own, so that `cellsense token` works beside a running daemon."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from cellsense.app.files import write_atomically
from cellsense.core.commands import Caller
from cellsense.core.errors import InputError

Role = Literal["viewer", "operator"]


class Token(BaseModel):
    role: Role
    secret: str


TOKEN_FILE = TypeAdapter(dict[str, Token])


class Tokens:
    def __init__(self, state_folder: Path) -> None:
        self._path = state_folder / "tokens.json"
        self._version: tuple[int, int] | None = None
        self._tokens: dict[str, Token] = {}

    def all(self) -> dict[str, Token]:
        try:
            stat = self._path.stat()
        except FileNotFoundError:
            return {}
        if self._version != (stat.st_ino, stat.st_mtime_ns):
            try:
                self._tokens = TOKEN_FILE.validate_json(self._path.read_bytes())
            except ValidationError:  # its message would quote the secrets
                raise InputError(f"{self._path} is damaged; delete it to get new tokens") from None
            self._version = stat.st_ino, stat.st_mtime_ns
        return self._tokens

    def issue(self, name: str, role: Role, renew: bool = False) -> Token:
        """The token of this name, which is made if need be."""
        tokens = self.all()
        if renew or name not in tokens:
            self._save(tokens | {name: Token(role=role, secret=secrets.token_hex(20))})
        return self.all()[name]

    def revoke(self, name: str) -> None:
        if name not in self.all():
            raise InputError(f"there is no token {name!r}; found {', '.join(self.all()) or 'none'}")
        self._save({other: token for other, token in self.all().items() if other != name})

    def caller(self, secret: bytes) -> Caller | None:
        for name, token in self.all().items():
            if secrets.compare_digest(secret, token.secret.encode()):
                return Caller(name, token.role)
        return None

    def _save(self, tokens: dict[str, Token]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._path, TOKEN_FILE.dump_json(tokens, indent=2))
