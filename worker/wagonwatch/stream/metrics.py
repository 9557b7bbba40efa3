"""The worker's Prometheus metrics. No label grows with the fleet."""

from collections.abc import Mapping
from typing import Any, get_args

from prometheus_client import Counter, Gauge, Histogram, Info, disable_created_metrics

from wagonwatch_schemas.dead_letters import Category

_STREAMS = ("wagons", "telemetry", "maintenance", "control")
_OUTCOMES = ("applied", "repeat", "forwarded")
_STAGES = ("decode", "score", "rescore", "explain", "commit", "relay")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

EVENTS = Counter("wagonwatch_events", "Messages taken from the input topics.", ["topic", "outcome"])
DEAD_LETTERS = Counter("wagonwatch_dead_letters", "Messages refused.", ["category"])
ALERT_MESSAGES = Counter("wagonwatch_alert_messages", "Alert messages delivered.")
SCORES = Counter("wagonwatch_scores", "Explained scores delivered.")
RELOADS = Counter("wagonwatch_reloads", "Times that a partition's memory was dropped on a doubt.")
STAGES = Histogram(
    "wagonwatch_stage_duration_seconds", "Time a batch spends in each stage.", ["stage"], buckets=_SECONDS
)
LATENCY = Histogram(
    "wagonwatch_event_to_alert_seconds",
    "From an event's Kafka timestamp to its alert's delivery.",
    buckets=_SECONDS,
)
LAG = Gauge("wagonwatch_lag_messages", "Input not yet applied, over this worker's partitions.")
OUTBOX = Gauge("wagonwatch_outbox_messages", "Messages committed but not yet delivered.")
WAITING = Gauge("wagonwatch_waiting_events", "Events held because they are ahead of the clock.")
OPEN_ALERTS = Gauge("wagonwatch_open_alerts", "Open alerts.", ["severity"])
WAGONS = Gauge("wagonwatch_wagons", "Wagons held in memory.")
PARTITIONS = Gauge("wagonwatch_partitions", "Partitions assigned to this worker.", ["state"])
FEED_WAGONS = Gauge("wagonwatch_feed_wagons", "Wagons that have a feed.", ["feed"])
FEED_SILENT = Gauge("wagonwatch_feed_silent_wagons", "Wagons on which a feed is stale.", ["feed"])
FEED_ABNORMAL = Gauge(
    "wagonwatch_feed_abnormal_wagons", "Wagons whose latest reading is outside the training range.", ["feed"]
)
MODEL = Info("wagonwatch_model", "The live model.")

disable_created_metrics()  # type: ignore[no-untyped-call]
# Prometheus sees no increase in a series that first appears above zero.
for _stream in _STREAMS:
    for _outcome in (*_OUTCOMES, "dead_letter"):
        EVENTS.labels(_stream, _outcome)
for _category in get_args(Category):
    DEAD_LETTERS.labels(_category)
_TIMERS = {name: STAGES.labels(name) for name in _STAGES}


def stage(name: str) -> Any:
    return _TIMERS[name].time()


def count_events(counts: Mapping[tuple[int, str], int]) -> None:
    for (stream, outcome), count in counts.items():
        if count:
            EVENTS.labels(_STREAMS[stream], outcome if outcome in _OUTCOMES else "dead_letter").inc(count)
            if outcome not in _OUTCOMES:
                DEAD_LETTERS.labels(outcome).inc(count)
