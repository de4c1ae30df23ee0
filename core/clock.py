"""Classes that judge ages take a clock, so that a test can move it."""

from collections.abc import Callable

Clock = Callable[[], float]  # seconds, like `time.monotonic`
