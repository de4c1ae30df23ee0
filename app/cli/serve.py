"""`cellsense run` and `cellsense demo`."""

import os
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from cellsense.app.cli.options import DEFAULT_CONFIG, Config, Host, Port, StateFolder
from cellsense.core.errors import InputError
from cellsense.core.memory import use_one_heap
from cellsense.core.priority import run_promptly
from cellsense.core.process import ONE_THREAD, forking_children
from cellsense.kinds.registry import find_kind

if TYPE_CHECKING:
    from cellsense.app.settings import Settings


def run(config: Config = DEFAULT_CONFIG, host: Host = None, port: Port = None, state: StateFolder = None) -> None:
    """Run the daemon on the devices that cell.toml names."""
    os.environ.update(ONE_THREAD)  # before numpy is imported
    if not config.exists():
        raise InputError(f"{config} does not exist; `cellsense init` writes one, and `cellsense demo` needs none")
    _serve(_settings(config, host, port, state))


def demo(
    host: Host = None,
    port: Port = None,
    state: StateFolder = None,
    recordings: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, resolve_path=True, help="Real data to play.")
    ] = None,
    cobot: Annotated[bool, typer.Option(help="Let a simulated cobot pick.")] = True,
    modbus_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Also serve Modbus TCP.")] = None,
    arm_fps: Annotated[
        int, typer.Option(min=5, max=30, envvar="CELLSENSE_DEMO_ARM_FPS", help="Lower it on a slow computer.")
    ] = 30,
) -> None:
    """Run the simulator and the daemon together."""
    os.environ.update(ONE_THREAD)  # before numpy is imported
    from cellsense.app.database import DATABASE
    from cellsense.app.settings import DEMO_STATE, Settings, default_state
    from cellsense.app.state import lock
    from cellsense.app.tokens import Tokens

    state = state or default_state(DEMO_STATE)
    folder = state / "simulator"
    if (state / DATABASE).exists() and not folder.exists():
        raise InputError(f"{state} belongs to a real cell; the demo needs a state folder of its own")
    lock(state).close()  # a second simulator would take over the ports of a running demo
    folder.mkdir(parents=True, exist_ok=True)
    http = Settings().http.model_copy(
        update={key: value for key, value in {"host": host, "port": port}.items() if value}
    )
    command = [sys.executable, "-P", "-m", "cellsense.simulator.demo", "--folder", str(folder), "--url", http.url]
    command += [*(["--recordings", str(recordings)] if recordings else []), *([] if cobot else ["--no-cobot"])]
    command += ["--arm-fps", str(arm_fps)]
    environment = dict(os.environ)
    if http.needs_token:
        Tokens(state).issue("operator", "operator")
        environment["CELLSENSE_TOKEN"] = Tokens(state).issue("simulator", "operator").secret
    pipe = subprocess.PIPE  # the simulator ends when this closes, however the daemon ends
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0) as simulator:
        try:
            import cellsense.app.cell  # noqa: F401  (while the simulator is busy starting)

            if not (simulator.stdout and simulator.stdout.readline()):
                raise typer.Exit(1)
            settings = _settings(folder / "cell.toml", http.host, http.port, state)
            if modbus_port:
                links = settings.links.model_dump(exclude_unset=True) | {"modbus": {"port": modbus_port}}
                settings.links = settings.links.model_validate(links)
            _serve(settings)
        finally:
            simulator.kill()


def _settings(config: Path, host: str | None, port: int | None, state: Path | None) -> "Settings":
    from cellsense.app.settings import load_settings

    settings = load_settings(config)
    settings.http.host = host or settings.http.host
    settings.http.port = port or settings.http.port
    settings.state = (state or settings.state).resolve()
    return settings


def _serve(settings: "Settings") -> None:
    """What helpers need is imported before they are forked, so that they share it. The web server comes after."""
    import cellsense.app.cell  # noqa: F401

    for pipeline in settings.pipelines.values():
        resolve_name(find_kind(pipeline.kind).workflow)
    run_promptly()
    use_one_heap()
    with forking_children():
        from cellsense.app.daemon import run_until_signal, serve

        run_until_signal(serve(settings))
