"""The `cellsense` command. Each subcommand is imported only when it is asked for, so that all start quickly."""

import sys
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Annotated

import typer

import cellsense
from cellsense.app.extras import missing_training_extra
from cellsense.core.commands import Refused
from cellsense.core.errors import DeviceError, InputError
from cellsense.inference.registry import PIPELINES

Commands = Mapping[str, tuple[str, "str | Commands"]]  # name: (summary, a function's name or further commands)


def _for_each_pipeline(summary: str, function: str) -> Commands:
    return {kind: (summary.format(kind), function.format(kind)) for kind in PIPELINES}


SUMMARY = "Touch, motion, muscle and camera inference for a robot cell."
COMMANDS: Commands = {
    "demo": ("Run a simulated cell, with no hardware.", "cellsense.app.cli.serve:demo"),
    "run": ("Run the daemon on real devices.", "cellsense.app.cli.serve:run"),
    "devices": ("List serial ports, cameras and Myo armbands.", "cellsense.app.cli.devices:devices"),
    "init": ("Write a commented cell.toml.", "cellsense.app.cli.init:init"),
    "check": ("Try a cell.toml, and say what to fix.", "cellsense.app.cli.check:check"),
    "token": ("Show, make or revoke a token.", "cellsense.app.cli.token:token"),
    "infer": ("Run a file or a recording through a pipeline.", "cellsense.app.cli.infer:infer"),
    "train": ("Train a model.", _for_each_pipeline("Train a {} model.", "cellsense.training.{}.train:train")),
    "evaluate": (
        "Set a model's figures beside the baselines'.",
        _for_each_pipeline("Evaluate a {} model.", "cellsense.training.{}.evaluate:evaluate"),
    ),
    "simulate": (
        "Write a simulated training set.",
        _for_each_pipeline("Simulate {} data.", "cellsense.simulator.{}.dataset:simulate"),
    ),
    "adapt": ("Fit the emg model to one wearer.", "cellsense.app.cli.emg:adapt"),
    "generate": ("Complete a prompt of EMG.", "cellsense.app.cli.emg:generate"),
    "calibrate": ("Calibrate a lens from chessboard photos.", "cellsense.app.cli.pick:calibrate"),
    "export": ("Write one topic of a recording as CSV.", "cellsense.app.cli.export:export"),
}


def main() -> None:
    try:
        application = _application(SUMMARY, COMMANDS, sys.argv[1:])
        application.callback(help=SUMMARY)(_options)
        application(prog_name="cellsense")
    except (InputError, DeviceError, Refused, OSError) as error:
        sys.exit(f"Error: {error}")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cellsense {cellsense.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _application(summary: str, commands: Commands, arguments: list[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help=summary)(lambda: None)
    for name, (about, target) in commands.items():
        if arguments[:1] != [name]:
            app.command(name, help=about)(lambda: None)
        elif isinstance(target, str):
            if target.startswith("cellsense.training.") and (advice := missing_training_extra()):
                raise Refused(advice)
            app.command(name)(resolve_name(target))
        else:
            app.add_typer(_application(about, target, arguments[1:]), name=name)
    return app
