"""The status, the alarms and the counters, for Prometheus."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response

from cellsense.app.alarms.active import Alarms
from cellsense.app.hub import Hub
from cellsense.app.workflows.base import Count, Workflow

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


@dataclass
class Collected(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Metrics:
    def __init__(
        self, status: Callable[[], dict[str, Any]], hub: Hub, alarms: Alarms, workflows: Mapping[str, Workflow[Any]]
    ) -> None:
        self._status, self._hub, self._alarms, self._workflows = status, hub, alarms, workflows

    async def reply(self) -> Response:
        families = [*_of_status(self._status()), *self._of_alarms(), *_counters(await self._counts())]
        text = await asyncio.to_thread(lambda: generate_latest(Collected([*families, *PROCESS_COLLECTOR.collect()])))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    def _of_alarms(self) -> Iterator[Metric]:
        """An alarm that has ended reads 0, so that a rule on it resolves at once."""
        active = [(alarm.source, alarm.code) for alarm in self._alarms.active()]
        yield GaugeMetricFamily("cellsense_alarms", "Active alarms", len(active))
        family = GaugeMetricFamily("cellsense_alarm_active", "1 while this alarm lasts", labels=["source", "code"])
        for labels in self._alarms.begun:
            family.add_metric(labels, labels in active)
        yield family

    async def _counts(self) -> list[Count]:
        counts = [
            Count("alarms_begun", "Alarms that have begun", {"source": source, "code": code}, count)
            for (source, code), count in self._alarms.begun.items()
        ]
        counts += [
            Count("events", "Events published", {"source": source, "event": event}, count)
            for (source, event), count in self._hub.event_counts.items()
        ]
        for name, workflow in self._workflows.items():
            with suppress(sqlite3.Error, OSError):  # the scrape must still show the alarm that says so
                counts += [own._replace(labels={"pipeline": name} | own.labels) for own in await workflow.counts()]
        return counts


def _of_status(status: dict[str, Any]) -> Iterator[Metric]:
    for group, name, meaning, value in PER_MEMBER:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"cellsense_{group}_{name}", meaning, labels=[group])
        for member, health in status[f"{group}s"].items():
            family.add_metric([member], float(value(health)))  # type: ignore[no-untyped-call]
        yield family
    clients, recording = status["clients"], status["recording"]
    yield GaugeMetricFamily("cellsense_clients", "WebSocket clients", clients["connected"])
    yield CounterMetricFamily("cellsense_client_drops", "Messages that slow clients lost", clients["drops"])
    yield GaugeMetricFamily("cellsense_recording", "1 while recording", bool(recording["name"]))
    yield GaugeMetricFamily("cellsense_recording_failed", "1 if it ended in an error", bool(recording["error"]))


def _counters(counts: list[Count]) -> Iterable[Metric]:
    families: dict[str, Metric] = {}
    for count in counts:
        family = families.setdefault(count.name, CounterMetricFamily(f"cellsense_{count.name}", count.meaning))
        family.add_sample(f"{family.name}_total", count.labels, count.value)
    return families.values()
