"""The numbers that stand for words on every link. None is 0, which is what a cleared register reads."""

from enum import IntEnum


class Status(IntEnum):
    ok = 1
    calibrating = 2
    stale = 3
    stopped = 4
    fault = 5
    uncalibrated = 6
    blocked = 7
    empty = 8
    busy = 9
    unmatched = 10
    bad_request = 20
    not_found = 21
    refused = 22
    forbidden = 23
    not_stored = 24


MEANINGS = {
    Status.ok: "The values are good. With any other status they are all 0, apart from an echoed id.",
    Status.calibrating: "The sensor is finding its zero. Wait.",
    Status.stale: "The device is silent, or a Modbus reply has expired. Ask again.",
    Status.stopped: "An operator has paused the pipeline.",
    Status.fault: "The pipeline or the daemon has failed; the dashboard says why.",
    Status.uncalibrated: "`next`: there is no calibration, or the camera or the bin has moved.",
    Status.blocked: "`next`: something hides the bin. Move the arm away and ask again.",
    Status.empty: "`next`: the bin is empty.",
    Status.busy: "The command is still running. On the socket, send the same line again.",
    Status.unmatched: "`next`: no part in reach matches the taught one and lies right side up. Shake the bin.",
    Status.bad_request: "The request is malformed, or a value is out of range.",
    Status.not_found: "There is no such pipeline, command or pick.",
    Status.refused: "The command cannot be carried out now.",
    Status.forbidden: "This needs a token, or the address is not a listed controller.",
    Status.not_stored: "The cell's disk is full or failing, and nothing was stored.",
}
_BY_HTTP_CODE = {
    401: Status.forbidden,
    403: Status.forbidden,
    404: Status.not_found,
    409: Status.refused,
    507: Status.not_stored,
}


def error_status(http_code: int) -> Status:
    return _BY_HTTP_CODE.get(http_code, Status.bad_request if http_code < 500 else Status.fault)


def legend(codes: dict[str, int]) -> str:
    return ", ".join(f"{code} {word}" for word, code in codes.items())
