from types import SimpleNamespace

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.runners.freshness import Freshness


def test_a_result_is_stale_when_samples_stop_or_answers_fall_behind():
    devices, now_s = Devices(Hub()), 10.0
    devices["eye"] = SimpleNamespace(state="fault", last_error="it is frozen")
    freshness = Freshness(devices, "eye", lambda: now_s, answer_within_s=2)
    freshness.answered(freshness.fed())
    now_s = 10.7
    assert freshness.staleness() is None
    now_s = 10.8
    assert freshness.staleness() == "no samples from eye: it is frozen"
    now_s = 12.1
    freshness.fed()
    assert freshness.staleness() == "the worker is starting or overloaded"
