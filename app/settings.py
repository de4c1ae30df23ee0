"""cell.toml. A mistake names the key and what was expected."""

import os
import tomllib
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FilePath, IPvAnyNetwork, SkipValidation, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsError

from cellsense.app.links.settings import LinkSettings
from cellsense.core.errors import InputError
from cellsense.core.plugins import installed
from cellsense.core.validation import explain, text_like
from cellsense.drivers.base import DeviceSettings
from cellsense.drivers.registry import driver_class
from cellsense.inference.model import Runtime
from cellsense.inference.pipeline import PipelineSettings
from cellsense.inference.registry import pipeline_class
from cellsense.inference.table_text import read_text

Name = Annotated[str, text_like(r"[A-Za-z][A-Za-z0-9_-]{0,39}", "a letter, then up to 39 letters, digits, _ or -")]
TableT = TypeVar("TableT", bound=BaseModel)

DEMO_STATE = "cellsense-demo"
RESERVED_NAMES = {"status", "events"}


def default_state(name: str = "cellsense") -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / name


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class HttpSettings(BaseModel, extra="forbid", use_attribute_docstrings=True):
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Beyond loopback ("0.0.0.0"), every request needs a token."""
    port: int = Field(8000, ge=1, le=65535)
    require_token: bool = False
    """Ask for a token on loopback too, as behind a reverse proxy."""
    allowed_origins: list[str] = []
    """Other sites whose pages may call the API, such as "https://mes.example"."""
    controllers: list[IPvAnyNetwork] = []
    """Addresses or networks that read results and send the pick cycle's commands without a token."""
    tls_certificate: FilePath | None = None
    """A PEM file. With it, the daemon speaks HTTPS."""
    tls_key: FilePath | None = None
    """Its key, if that is in a file of its own."""
    max_upload_mb: int = Field(512, ge=1)

    @property
    def needs_token(self) -> bool:
        return self.require_token or not is_loopback(self.host)

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{'https' if self.tls_certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"


class RecorderSettings(BaseModel, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True):
    quota_mb: float = Field(4096, gt=0)
    """How much all recordings together may take."""
    part_mb: float = Field(256, gt=0)
    """The size at which a recording goes on in a new file."""
    drop_oldest: bool = False
    """At the quota, delete the oldest files instead of stopping."""


class BlackBoxSettings(BaseModel, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True):
    enabled: bool = True
    """Keep the last seconds of every stream in memory, and save them at an alarm."""
    without: list[str] = []
    """Devices to leave out, with their pipelines: a camera that sees people, or an EMG band."""
    seconds: float = Field(30, ge=2, le=600)
    """How far it reaches back."""
    memory_mb: float = Field(64, ge=1)
    """The most memory that it takes. If that is too little, it reaches back less far."""
    quota_mb: float = Field(1024, gt=0)
    """How much its recordings together may take. The oldest make way."""
    keep_days: float = Field(7, gt=0)
    """How long its recordings are kept."""


class Settings(BaseSettings, extra="forbid", env_prefix="CELLSENSE_", env_nested_delimiter="__"):
    name: str = Field("Cell", min_length=1, max_length=80)
    state: Path = Field(default_factory=default_state)
    url_file: Path | None = None  # where to leave the address for a health check
    http: HttpSettings = HttpSettings()
    onnx: Runtime = Runtime()
    recording: RecorderSettings = RecorderSettings()
    black_box: BlackBoxSettings = BlackBoxSettings()
    links: LinkSettings = LinkSettings()
    devices: dict[Name, SkipValidation[DeviceSettings]] = {}  # `load_settings` checks each by its driver or kind
    pipelines: dict[Name, SkipValidation[PipelineSettings]] = {}

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # the environment overrides the file


def load_settings(path: Path) -> Settings:
    """Paths in the file are relative to it, so this also moves to its folder."""
    text = read_text(path)
    os.chdir(path.resolve().parent)
    try:
        tables = tomllib.loads(text + "\n")
        for key in tables:
            if key.startswith("_"):  # pydantic-settings would take it as an option
                raise InputError(f"{key}: unknown key")
        settings = _validated(Settings, tables, "")
        settings.devices = {name: _device(name, table) for name, table in settings.devices.items()}
        settings.pipelines = {name: _pipeline(name, table, settings) for name, table in settings.pipelines.items()}
        names = [*RESERVED_NAMES, *settings.devices, *settings.pipelines]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the name {name!r} is taken; each device and pipeline is a topic, and needs its own")
        for name in settings.black_box.without:
            _choice("black_box.without", name, settings.devices)
        if settings.http.tls_key and not settings.http.tls_certificate:
            raise InputError("http.tls_certificate: expected a file to go with http.tls_key")
    except (tomllib.TOMLDecodeError, SettingsError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    settings.state = settings.state.expanduser().resolve()
    return settings


def _device(name: str, table: object) -> DeviceSettings:
    keys = _keys(f"devices.{name}", table)
    driver = _choice(f"devices.{name}.driver", keys.get("driver"), installed("drivers"))
    return _validated(driver_class(driver).Settings, keys, f"devices.{name}")


def _pipeline(name: str, table: object, settings: Settings) -> PipelineSettings:
    keys = {"kind": name} | _keys(f"pipelines.{name}", table)
    kind = _choice(f"pipelines.{name}.kind", keys["kind"], installed("pipelines"))
    _choice(f"pipelines.{name}.device", keys.get("device"), settings.devices)
    return _validated(pipeline_class(kind).Settings, keys, f"pipelines.{name}")


def _keys(where: str, table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where}: expected a table, headed [{where.partition('.')[0]}.NAME]")
    return table


def _choice(key: str, value: object, choices: dict[str, Any]) -> str:
    if not isinstance(value, str) or value not in choices:
        found = "nothing" if value is None else repr(value)
        raise InputError(f"{key}: found {found}; expected one of {', '.join(choices) or 'the [devices.NAME] tables'}")
    return value


def _validated(cls: type[TableT], table: dict[str, Any], where: str) -> TableT:
    try:
        return cls(**table)
    except ValidationError as error:
        raise InputError(explain(error, where, cls)) from None
