"""Gives each of the soaked daemon's processes a wall clock that the soak can step, and leaves the machine's alone."""

import mmap
import os
import time

with open(os.environ["SOAK_CLOCK_FILE"], "rb") as file:  # noqa: PTH123
    offset_s = memoryview(mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)).cast("q")

true_time_ns = time.time_ns
time.time_ns = lambda: true_time_ns() + offset_s[0] * 10**9
time.time = lambda: time.time_ns() / 1e9
