"""Prometheus text. Labels name services and states, never devices, so a large fleet adds no series."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cinga.counts import counts_of
from cinga.monitor import ServiceView, Snapshot
from pipeline.times import SECOND_US

Family = type[CounterMetricFamily] | type[GaugeMetricFamily]

_BY_SERVICE: list[tuple[Family, str, str, Callable[[ServiceView], float | None]]] = [
    (GaugeMetricFamily, "workers", "Processes that report.", lambda view: view.workers),
    (GaugeMetricFamily, "up", "1 if it reports and waits for no server.", lambda view: view.health == "up"),
    (GaugeMetricFamily, "backlog", "Messages unread; for ingest, readings waiting.", lambda view: view.backlog),
    (CounterMetricFamily, "done", "Readings passed.", lambda view: view.totals["done"]),
    (
        CounterMetricFamily,
        "failures",
        "Attempts failed; for observer, escalations.",
        lambda view: view.totals["failed"],
    ),
    (CounterMetricFamily, "dead_letters", "Messages that could not be parsed.", lambda v: v.totals["dead_letters"]),
    (CounterMetricFamily, "latency_seconds", "Summed over those done.", lambda v: v.totals["latency_us"] / SECOND_US),
]


@dataclass(eq=False)
class _Metrics(Collector):
    snapshot: Snapshot | None

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("cinga_database_up", "1 if the database answers.", int(self.snapshot is not None))
        if self.snapshot is None:
            return
        tally, services = self.snapshot.tally, self.snapshot.services
        yield CounterMetricFamily("cinga_readings_accepted", "Readings stored and acknowledged.", tally.accepted)
        yield CounterMetricFamily("cinga_readings_duplicate", "Packets that were sent again.", tally.duplicates)
        yield CounterMetricFamily("cinga_retries", "Requests by the observer.", services["observer"].totals["retries"])
        readings = GaugeMetricFamily("cinga_readings", "Readings by state.", labels=["state"])
        for state, count in counts_of(tally).items():
            readings.add_metric([state], count)
        yield readings
        for family, name, documentation, value_of in _BY_SERVICE:
            metric = family(f"cinga_service_{name}", documentation, labels=["service"])
            for view in services.values():
                if (value := value_of(view)) is not None:
                    metric.add_metric([view.name], value)
            yield metric


def metrics_text(snapshot: Snapshot | None) -> bytes:
    """None stands for a database that is away."""
    return generate_latest(_Metrics(snapshot))
