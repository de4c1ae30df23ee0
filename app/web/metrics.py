"""The status, for Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response

PER_MEMBER = [
    ("device", "up", "1 while streaming", lambda health: health["state"] == "streaming"),
    ("device", "rate_hz", "Samples a second", lambda health: health["rate_hz"]),
    ("device", "samples_total", "Samples received", lambda health: health["samples"]),
    ("device", "errors_total", "Errors of every kind", lambda health: sum(health["errors"].values())),
    ("pipeline", "up", "1 while its results are ok", lambda health: health["state"] == "ok"),
    ("pipeline", "rate_hz", "Results a second", lambda health: health["rate_hz"]),
    ("pipeline", "results_total", "Results published", lambda health: health["results"]),
    ("pipeline", "drops_total", "Frames skipped for a newer one", lambda health: health["drops"]),
    ("pipeline", "restarts_total", "Workers started again", lambda health: health["restarts"]),
    ("pipeline", "latency_seconds", "Median, sample to result", lambda health: health["latency_ms"] / 1000),
    ("pipeline", "latency_p99_seconds", "99th percentile", lambda health: health["latency_p99_ms"] / 1000),
]


class StatusCollector(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        for group, name, meaning, value in PER_MEMBER:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"cellsense_{group}_{name}", meaning, labels=[group])
            for member, health in self._status[f"{group}s"].items():
                family.add_metric([member], float(value(health)))  # type: ignore[no-untyped-call]
            yield family
        clients, recording = self._status["clients"], self._status["recording"]
        yield GaugeMetricFamily("cellsense_clients", "WebSocket clients", clients["connected"])
        yield CounterMetricFamily("cellsense_client_drops", "Messages that slow clients lost", clients["drops"])
        yield GaugeMetricFamily("cellsense_recording", "1 while recording", bool(recording["name"]))
        yield GaugeMetricFamily("cellsense_recording_failed", "1 if it ended in an error", bool(recording["error"]))
        yield from PROCESS_COLLECTOR.collect()


def metrics_reply(status: dict[str, Any]) -> Response:
    return Response(generate_latest(StatusCollector(status)), media_type=CONTENT_TYPE_LATEST)
