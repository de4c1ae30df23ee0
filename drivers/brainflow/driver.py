"""An EMG board through BrainFlow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FilePath

from cellsense.core.errors import DeviceError
from cellsense.core.extras import import_extra
from cellsense.drivers.emg_stream import Band, BandDriver, BandSettings, Opener

BUFFER_SAMPLES = 2000  # older samples are dropped; the library would keep half an hour
POLL_S = 0.001  # the library has no call that waits for data
WAIT_POLLS = 100
PARAMETERS = {"serial_port", "mac_address", "ip_address", "ip_port", "serial_number", "other_info", "file"}


class BrainFlowSettings(BandSettings):
    board: str | int
    """BrainFlow's name or number for the board, such as "CYTON_BOARD" or "SYNTHETIC_BOARD"."""
    serial_port: str | None = None
    """This key and the next five are BrainFlow's own. Its list of boards says which of them yours needs."""
    mac_address: str | None = None
    ip_address: str | None = None
    ip_port: int | None = Field(None, ge=1, le=65535)
    serial_number: str | None = None
    other_info: str | None = None
    file: FilePath | None = None
    """What PLAYBACK_FILE_BOARD plays."""
    master_board: str | int | None = None
    """For PLAYBACK_FILE_BOARD and STREAMING_BOARD: the board that the data came from."""
    commands: list[str] = []
    """Sent to the board at each connection, before it starts."""


class BrainFlowDriver(BandDriver[BrainFlowSettings]):
    """An EMG board that BrainFlow supports, such as OpenBCI's or OYMotion's."""

    Settings = BrainFlowSettings
    closing_s = 0.7  # a Bluetooth board that is left connected cannot be found again

    def source(self) -> str:
        return f"the BrainFlow board {self.settings.board}"

    def opener(self) -> Opener:
        return partial(open_board, self.settings)


@contextmanager
def open_board(settings: BrainFlowSettings) -> Iterator[Band]:
    brainflow = import_extra("brainflow", "brainflow")
    brainflow.BoardShim.disable_board_logger()  # it would log each attempt at an absent board
    board_id, parameters = _board_id(brainflow, settings.board), brainflow.BrainFlowInputParams()
    for key, value in settings.model_dump(mode="json", include=PARAMETERS, exclude_none=True).items():
        setattr(parameters, key, value)
    if settings.master_board is not None:
        parameters.master_board = _board_id(brainflow, settings.master_board).value
    try:
        board = brainflow.BoardShim(board_id.value, parameters)
        rows = board.get_board_descr(board.get_board_id()).get("emg_channels")
        if not rows:
            raise DeviceError(f"BrainFlow lists no EMG channels for {brainflow.BoardIds(board.get_board_id()).name}")
        board.prepare_session()
        for command in settings.commands:
            board.config_board(command)
        board.start_stream(BUFFER_SAMPLES)
        details = {"name": board_id.name}
        rate_hz, numbers = float(board.get_board_sampling_rate()), range(1, len(rows) + 1)
        yield Band(details, rate_hz, ["uV"] * len(rows), numbers, _chunks(board, rows))
    except brainflow.BrainFlowError as error:
        raise DeviceError(f"{board_id.name}: {error}; check that it is on, and the keys that say where it is") from None
    finally:
        with suppress(brainflow.BrainFlowError):
            brainflow.BoardShim.release_all_sessions()


def _board_id(brainflow: Any, board: str | int) -> Any:
    boards = brainflow.BoardIds.__members__
    wanted = str(board).upper()
    for name, board_id in boards.items():
        if wanted in (name, name.removesuffix("_BOARD"), str(board_id.value)):
            return board_id
    nearest = ", ".join(get_close_matches(wanted.removesuffix("_BOARD") + "_BOARD", boards, cutoff=0))
    raise DeviceError(f"BrainFlow has no board {board!r}; the nearest names are {nearest}")


def _chunks(board: Any, rows: list[int]) -> Iterator[NDArray[np.float64]]:
    while True:
        for _ in range(WAIT_POLLS):
            if board.get_board_data_count():
                break
            time.sleep(POLL_S)
        yield board.get_board_data()[rows].T
