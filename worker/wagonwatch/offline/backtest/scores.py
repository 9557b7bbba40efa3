"""Scoring a history once, and running the alert lifecycle over those scores at any thresholds."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from wagonwatch.core.alerts.lifecycle import Lifecycle, Transition
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Events
from wagonwatch.core.model.card import Thresholds
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.model.scoring import ScoredBatch
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import FOREVER, NEVER
from wagonwatch.offline.replay import replay
from wagonwatch.offline.training.rule import rule_risk

_SCORE = np.dtype(
    [
        ("wagon", "i8"),
        ("as_of", "i8"),
        ("serial", "i8"),
        ("retired", "?"),
        ("failed_at", "i8"),
        ("model", "f8"),
        ("rule", "f8"),
    ]
)
_THIN_EVERY = 1_000_000
ALERTS = pl.Schema(
    {"wagon": pl.Int64(), "raised": pl.Int64(), "resolved": pl.Int64(), "resolution": pl.String()}
)


class _Recorder(Engine):
    """An engine that keeps its scores and runs no alert lifecycle."""

    def __init__(self, runtime: ModelRuntime) -> None:
        super().__init__(runtime)
        self.scores: list[Rows] = []

    def _run_lifecycle(self, scored: ScoredBatch, steps: Rows, events: Events, rewind: object) -> None:
        given = scored.inputs.scores
        model = self.runtime.model
        rows = np.zeros(len(given), _SCORE)
        rows["wagon"] = given["slot"]
        rows["model"] = to_risk(scored.effective_log_odds)
        rows["failed_at"] = NEVER
        for name in ("as_of", "serial", "retired"):
            rows[name] = given[name]
        if len(events):
            causes = events.rows[steps["event"][given["step"]]]
            rows["failed_at"] = np.where(causes["failure"] & ~causes["cancelled"], causes["time"], NEVER)
        if model.card.rule and len(rows):
            rows["rule"] = rule_risk(model.card.rule, model.fleet, scored.inputs.effective)
        self.scores.append(rows)


def score_history(
    model: RiskModel,
    events: Events,
    start: int,
    end: int,
    ladder: Sequence[Thresholds],
    on_progress: Callable[[float], None] = lambda _days: None,
) -> Rows:
    """The scores of a replay that could raise or resolve an alert on the `ladder`, by wagon and in order."""
    engine = _Recorder(ModelRuntime(model))
    thinned = [np.zeros(0, _SCORE)]
    pending: list[Rows] = []
    pending_count = 0
    reached = start
    for _ in replay(engine, events, start, end):
        while engine.scores:
            rows = engine.scores.pop(0)
            pending.append(rows)
            pending_count += len(rows)
            latest = max(reached, int(rows["as_of"].max(initial=NEVER)))
            on_progress(latest - reached)
            reached = latest
        if pending_count >= _THIN_EVERY:
            thinned.append(_thin(_by_wagon(pending), ("model", "rule"), ladder))
            pending = []
            pending_count = 0
    scores = _thin(_by_wagon(thinned + pending), ("model", "rule"), ladder)
    # The engine numbers wagons by their slots, and the caller by their order in `events`.
    numbers = {wagon_id: number for number, wagon_id in enumerate(events.wagon_ids)}
    scores["wagon"] = np.array([numbers[name] for name in engine.states.wagon_ids], np.int64)[scores["wagon"]]
    return scores


def run_lifecycle(model: RiskModel, scores: Rows, side: str, thresholds: Thresholds) -> pl.DataFrame:
    """The alerts that the risks of `side`, "model" or "rule", lead to. One still open is resolved FOREVER."""
    variant = copy.copy(model)
    variant.card = model.card.model_copy(update={"thresholds": thresholds})
    lifecycle = Lifecycle(variant)
    rows = _thin(scores, (side,), [thresholds])
    alert_states: dict[int, AlertState] = {}
    alerts: list[tuple[int, int, int, str | None]] = []
    columns = (rows[name].tolist() for name in ("wagon", side, "as_of", "serial", "retired", "failed_at"))
    for wagon, risk, as_of, serial, retired, failed_at in zip(*columns, strict=True):
        alert_state = alert_states.get(wagon)
        transition = lifecycle.on_score(alert_state, risk, as_of, serial, retired, failed_at)
        if transition:
            raised_at = alert_state.raised_at if alert_state and transition.step != "raised" else as_of
            alert_states[wagon] = _state_after(transition, raised_at, risk, as_of, serial)
            if transition.step == "resolved":
                alerts.append((wagon, raised_at, as_of, transition.resolution))
    alerts += [
        (wagon, alert_state.raised_at, FOREVER, None)
        for wagon, alert_state in alert_states.items()
        if alert_state.is_open
    ]
    return pl.DataFrame(alerts, ALERTS, orient="row")


def _state_after(transition: Transition, raised_at: int, risk: float, as_of: int, serial: int) -> AlertState:
    """Only the fields that the lifecycle reads. No message is written, so the rest are left empty."""
    return AlertState(
        sequence=0,
        alert_id="",
        status=transition.status,
        severity=transition.severity,
        resolution=transition.resolution,
        raised_at=raised_at,
        shelved_until=FOREVER,
        as_of=as_of,
        serial=serial,
        model_id="",
        risk=risk,
        log_odds=0,
        values={},
        history="[]",
        latched=False,
    )


def _by_wagon(parts: list[Rows]) -> Rows:
    rows = np.concatenate(parts)
    ordered: Rows = rows[np.argsort(rows["wagon"], kind="stable")]
    return ordered


def _thin(rows: Rows, sides: Sequence[str], ladder: Sequence[Thresholds]) -> Rows:
    """Drop the scores that can change no alert: those between the same thresholds as the one before."""
    levels = np.unique([(step.clear_at, step.raise_at) for step in ladder])
    notable = (rows["failed_at"] != NEVER) | rows["retired"] | (np.diff(rows["wagon"], prepend=-1) != 0)
    # After a failure, an alert may come back with the next score, unless that is of the same moment.
    keep = notable | np.roll(notable, 1) | np.roll(notable, 2)
    for side in sides:
        keep |= np.diff(levels.searchsorted(rows[side], "right"), prepend=-1) != 0
    thinned: Rows = rows[keep]
    return thinned
