"""A model is a folder: ONNX files and a card that says what they are and where they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field, ValidationError, field_validator

from cellsense.core.assets import MODELS
from cellsense.core.errors import InputError
from cellsense.core.validation import explain

CARD_FILE = "card.json"
CARD_FORMAT = 1
# A memory plan speeds a small network up by a fifth. A large one gains nothing, and holds 5 MB more.
SMALL_NETWORK_BYTES = 500_000
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
NO_MODEL = str(MODELS / "none")  # for a pipeline of plain code

Shape = Sequence[int | None]  # None: any size
Session = Any  # onnxruntime.InferenceSession, which has no type information


class DataCredit(BaseModel):
    name: str
    source: str = ""
    licence: str = "the user's own"
    simulated: bool = False


class Card(BaseModel):
    format: int = Field(CARD_FORMAT, le=CARD_FORMAT)
    pipeline: str
    description: str = ""
    inputs: dict[str, str] = {}  # for each ONNX file, its inputs and outputs in words
    preprocessing: str = ""
    parameters: dict[str, Any] = {}  # what the pipeline reads: scales, point names, fitted coefficients
    data: list[DataCredit] = []
    scores: dict[str, float] = {}  # on data held out from training
    command: str = ""

    def save(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


class Runtime(BaseModel, extra="forbid", frozen=True, use_attribute_docstrings=True):
    """The `[onnx]` table of cell.toml."""

    providers: tuple[str, ...] = Field((CPU,), min_length=1)
    """ONNX Runtime's execution providers, the preferred one first."""
    threads: int = Field(1, ge=1, le=64)
    """For each network."""

    @field_validator("providers")
    @classmethod
    def _installed(cls, providers: tuple[str, ...]) -> tuple[str, ...]:
        available = onnxruntime.get_available_providers()
        if missing := set(providers) - set(available):  # ONNX Runtime would fall back to the CPU in silence
            raise ValueError(f"{min(missing)} is not installed; expected some of {', '.join(available)}")
        return providers


@dataclass(frozen=True, slots=True)
class Model:
    folder: Path
    name: str
    card: Card
    runtime: Runtime = field(default_factory=Runtime)

    @classmethod
    def load(cls, folder: Path, kind: str, runtime: Runtime | None = None) -> "Model":
        try:
            card = Card.model_validate_json((folder / CARD_FILE).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise InputError(f"{folder} is not a model folder: cannot read {CARD_FILE} ({error})") from None
        except ValidationError as error:
            raise InputError(f"{folder.name}/{CARD_FILE}: {explain(error)}") from None
        if card.pipeline not in (kind, "any"):
            raise InputError(f"{folder.name} is a model for {card.pipeline}; expected one for {kind}")
        return cls(folder, folder.resolve().name, card, runtime or Runtime())

    @classmethod
    def find(cls, name_or_folder: str | Path, kind: str, runtime: Runtime | None = None) -> "Model":
        """Load a folder, or failing that the shipped model of that name."""
        folder, shipped = Path(name_or_folder), MODELS / kind / name_or_folder
        use_shipped = not (folder / CARD_FILE).exists() and shipped.is_dir()
        return cls.load(shipped if use_shipped else folder, kind, runtime)

    def open(
        self, file: str, inputs: Mapping[str, Shape], outputs: Mapping[str, Shape], optional: Sequence[str] = ()
    ) -> Session:
        """Start a session on one of the folder's ONNX files, after checking the tensors that it takes and gives.

        It need not take the `optional` inputs.
        """
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.runtime.threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Given bytes, ONNX Runtime looks for external weights here. Nothing can lie below a file, so a
        # model cannot pull in other files.
        nowhere = str(self.folder / CARD_FILE)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", nowhere)
        where = f"{self.name}/{file}"
        try:
            weights = (self.folder / file).read_bytes()
            options.enable_mem_pattern = len(weights) < SMALL_NETWORK_BYTES
            session = onnxruntime.InferenceSession(weights, options, providers=_prepared(self.runtime.providers))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{where} is not a usable ONNX file: {error}") from None
        if failed := set(self.runtime.providers) - set(session.get_providers()):  # it has fallen back to the CPU
            raise InputError(f"{where}: {min(failed)} is installed, but did not start; check its driver and libraries")
        taken = {tensor.name for tensor in session.get_inputs()}
        inputs = {name: shape for name, shape in inputs.items() if name in taken or name not in optional}
        if extra := taken - set(inputs):
            raise InputError(f"{where} takes the input {min(extra)!r}; expected only {', '.join(inputs)}")
        _check_tensors(f"{where}: input", session.get_inputs(), inputs)
        _check_tensors(f"{where}: output", session.get_outputs(), outputs)
        return session


class BoundNetwork:
    """Runs a session on arrays that are made once, which saves a small network a quarter of its time."""

    def __init__(self, session: Session, outputs: Sequence[str], **examples: ArrayLike) -> None:
        """The examples are batches that fix the inputs' shapes. Those that the session does not take are ignored."""
        self._session, self._binding, self._names = session, session.io_binding(), outputs
        self._inputs = {name: np.array(example, np.float32) for name, example in examples.items()}
        taken = {tensor.name: self._inputs[tensor.name] for tensor in session.get_inputs()}
        self._taken = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in taken.items()}
        self._outputs: list[NDArray[Any]] = [array.copy() for array in session.run(outputs, taken)]
        for name, array in zip(outputs, self._outputs, strict=True):
            self._binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        self._binding_copies = session.get_providers() != [CPU]  # a GPU copies an input when it is bound
        self._bind_inputs()

    def run(self, **inputs: ArrayLike) -> list[NDArray[Any]]:
        """The outputs, which the next run overwrites."""
        for name, values in inputs.items():
            self._inputs[name][...] = values
        if self._binding_copies:
            self._bind_inputs()
        self._session.run_with_iobinding(self._binding)
        return self._outputs

    def run_batch(self, **inputs: ArrayLike) -> list[NDArray[Any]]:
        """The outputs for a batch of another size than the examples'."""
        taken = {name: np.asarray(inputs[name], np.float32) for name in self._taken}
        outputs: list[NDArray[Any]] = self._session.run(self._names, taken)
        return outputs

    def _bind_inputs(self) -> None:
        for name, value in self._taken.items():
            self._binding.bind_ortvalue_input(name, value)


@cache
def _prepared(providers: tuple[str, ...]) -> list[tuple[str, dict[str, str]]]:
    """Each with its options. With TF32, which CUDA would use, pick ranks other spots and the generator gives NaN."""
    if CUDA in providers:
        onnxruntime.preload_dlls()  # those that pip installed lie on no search path
    return [(name, {"use_tf32": "0"} if name == CUDA else {}) for name in providers]


def _check_tensors(where: str, found: Sequence[Any], expected: Mapping[str, Shape]) -> None:
    shapes = {tensor.name: tensor.shape for tensor in found}
    for name, shape in expected.items():
        if name not in shapes:
            raise InputError(f"{where} {name!r} is missing; found {', '.join(shapes)}")
        fits = len(shapes[name]) == len(shape) and all(
            want is None or not isinstance(have, int) or have == want
            for have, want in zip(shapes[name], shape, strict=True)
        )
        if not fits:
            wanted = ["any" if size is None else size for size in shape]
            raise InputError(f"{where} {name!r} has shape {shapes[name]}; expected {wanted}")
