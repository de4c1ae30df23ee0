"""`cellsense adapt` and `cellsense generate`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from cellsense.app.files import move_durably
from cellsense.core.console import emit, progress
from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.emg import adaptation
from cellsense.inference.emg.cues import csv_header, load_holds, window_lines
from cellsense.inference.emg.extension import Extension, completions, prompts_of
from cellsense.inference.emg.files import read_prompt
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.holds import as_a_ring
from cellsense.inference.emg.intents import in_order, intent_name
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.signal import WINDOW_ROWS, Rows
from cellsense.inference.model import Model

MAX_COUNT = 100_000
ModelFolder = Annotated[Path, typer.Option("--model", help="A model folder or a shipped model's name.")]
SHIPPED = Path(EmgPipeline.default_model)


def adapt(
    cues: Annotated[Path, typer.Argument(exists=True, help="A CSV file with an intent or gt column, or a recording.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The model folder to write.")],
    model: ModelFolder = SHIPPED,
    wearer: Annotated[str | None, typer.Option(help="Whose profile this is. [default: the folder's name]")] = None,
    extend: Annotated[Extension, typer.Option(help="What to add to the recording.")] = adaptation.DEFAULT_EXTENSION,
) -> None:
    """Fit the emg model to one wearer, from one 1.5 s hold or more of each of 2 to 12 intents, one of them relax.

    If every intent has two holds, the fit is checked on the last of each.

    After the band was put back on, give the wearer's profile as --model, and one grip of about 5 s as CUES.
    """
    base, holds = Model.find(model, "emg"), load_holds(cues)
    if out.resolve() == base.folder.resolve():
        raise InputError(f"{out} is the model that is being adapted; choose another --out")
    command = shlex.join(["cellsense", *sys.argv[1:]])
    try:
        if adaptation.is_one_grip(holds, base):
            report = {"refitted_on": adaptation.refit(holds, base, out, command).intent}
        else:
            report = adaptation.adapt(holds, base, out, wearer or out.resolve().name, extend, command).model_dump()
    except InputError as error:
        raise InputError(f"{cues}: {error}") from None
    emit({"model": str(out), **report})


def generate(
    prompt: Annotated[Path, typer.Argument(exists=True, help="150 rows of emg0..emg7, clipped and filtered.")],
    intent: Annotated[str | None, typer.Option(help="What to generate: relax, or any gesture's name.")] = None,
    count: Annotated[int, typer.Option(min=1, max=MAX_COUNT, help="How many completions of each intent.")] = 1,
    seed: int = 0,
    model: ModelFolder = SHIPPED,
    temperature: Annotated[float, typer.Option(help="Below 1 is calmer, above 1 wilder.")] = 1.0,
    top_k: Annotated[int | None, typer.Option(help="Draw only among this many of the likeliest values.")] = None,
    cued: Annotated[bool, typer.Option("--cued", help="PROMPT is a cued recording: cut prompts from it.")] = False,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a data set as CSV, not JSON Lines.")] = None,
) -> None:
    """Complete a prompt to 256 rows, or write a whole data set from a wearer's cued recording."""
    try:
        sampling = Sampling(seed=seed, temperature=temperature, top_k=top_k)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    if out and out.resolve() == prompt.resolve():
        raise InputError(f"{out} is the input; choose another --out")
    source = Model.find(model, "emg")
    generator, intents = Generator(source), [intent_name(intent)] if intent else []
    windows: Iterator[tuple[str, Rows]]
    if cued:
        holds = as_a_ring(load_holds(prompt), prompt)
        if not (intents := intents or in_order(hold.intent for hold in holds)):
            raise InputError(f"{prompt} holds no cues")
        for each in intents:  # before hours of work, not after
            prompts_of(holds, each)
        windows = (
            (each, rows) for each in intents for rows in completions(generator, holds, each, range(count), sampling)
        )
    elif intent:
        windows = ((intents[0], rows) for rows in generator.complete(read_prompt(prompt), intents[0], count, sampling))
    else:
        raise InputError("expected --intent, such as relax, open or close; or --cued, to take them from the file")
    if out:
        return _write_data_set(windows, count * len(intents), out)
    for seq, (each, rows) in enumerate(windows, 1):
        common = {"topic": "emg.generated", "seq": seq, "t_s": 0.0, "status": "ok", "model": source.name}
        emit(common | {"intent": each, "seed": seed, "samples": rows})
    return None


def _write_data_set(windows: Iterator[tuple[str, Rows]], total: int, out: Path) -> None:
    draft = out.with_name(f"{out.name}.part")
    out.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("w", encoding="utf-8") as file:
        file.write(csv_header())
        file.writelines(window_lines(progress(windows, "generating", total=total)))
    move_durably(draft, out)
    emit({"file": str(out), "completions": total, "rows": total * WINDOW_ROWS})
