"""Who gets a core first."""

import ctypes
import os
import platform
import struct

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # Python and older C libraries have no wrapper for this call
SCHED_ATTR = struct.Struct("IIQiIQQQ")  # size, policy, flags, niceness, priority, time slice, deadline, period
SHORT_SLICE_NS = 1_000_000  # enough to finish a sample in one turn
LONG_SLICE_NS = 20_000_000


def run_in_background(niceness: int) -> None:
    """Niceness alone only shares time out: a nice process still finishes its turn, for milliseconds."""
    os.nice(niceness)
    _set_turn(os.SCHED_BATCH, LONG_SLICE_NS)


def run_promptly() -> None:
    """Since Linux 6.12, a thread with shorter turns interrupts those with longer ones. It gets no more time."""
    _set_turn(os.SCHED_OTHER, SHORT_SLICE_NS)


def _set_turn(policy: int, slice_ns: int) -> None:
    if (call := SCHED_SETATTR.get(platform.machine())) and os.sched_getscheduler(0) == os.SCHED_OTHER:
        attributes = SCHED_ATTR.pack(SCHED_ATTR.size, policy, 0, os.nice(0), 0, slice_ns, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)
