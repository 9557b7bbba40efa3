"""Scoring a history once, and running the alert lifecycle over those scores at any thresholds."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_type_hints

import numpy as np
import polars as pl

from wagonwatch.core.alerts.lifecycle import Lifecycle, Transition
from wagonwatch.core.alerts.observation import Observation, Observations
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Events
from wagonwatch.core.model.card import Thresholds
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import ScoredBatch
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record import Rows, join_rows
from wagonwatch.core.state.service import NO_VISIT
from wagonwatch.core.times import FOREVER
from wagonwatch.core.units.foresight import Foreseen
from wagonwatch.offline.replay import replay

# What may raise an alert: the model's risk, the simple rule's risk, the rules of `fleet.toml`, or these and
# the model together, as in the worker.
Side = Literal["model", "rule", "rules", "together"]

_TYPES = {int: "i8", float: "f8", bool: "?"}
_SCORE = np.dtype(
    [
        *((name, _TYPES[sort]) for name, sort in get_type_hints(Observation).items()),
        ("wagon", "i8"),
        ("simple_risk", "f8"),
        # The alert's triggers from this time on were judged in the wrong unit. Nearly always FOREVER.
        ("misread_since", "i8"),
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
        # By slot, until the wagon's next score.
        self._misread_since: dict[int, int] = {}

    def _drop_triggers_since(self, wagon_id: str, since: int) -> None:
        slot = self.states.slots[wagon_id]
        self._misread_since[slot] = min(since, self._misread_since.get(slot, FOREVER))

    def _run_lifecycle(self, scored: ScoredBatch, events: Events, rewind: object) -> None:
        model = self.runtime.model
        rows = np.zeros(len(scored.log_odds), _SCORE)
        columns = Observations(self.runtime.scoring, scored).columns(np.arange(len(rows)))
        for name, column in zip(Observation._fields, columns, strict=True):
            rows[name] = column
        rows["wagon"] = scored.inputs.scores["slot"]
        if model.card.rule and len(rows):
            rows["simple_risk"] = rule_risk(model.card.rule, model.fleet, scored.inputs.effective)
        rows["misread_since"] = FOREVER
        if self._misread_since:
            for row in np.flatnonzero(np.isin(rows["wagon"], list(self._misread_since))):
                rows["misread_since"][row] = self._misread_since.pop(rows["wagon"][row], FOREVER)
        self.scores.append(rows)


def score_history(
    model: RiskModel,
    events: Events,
    start: int,
    end: int,
    ladder: Sequence[Thresholds],
    span: tuple[int, int] | None = None,
    refused: Counter[int] | None = None,
    foreseen: list[Foreseen] | None = None,
) -> Rows:
    """The scores of a replay that could raise or resolve an alert on the `ladder`, by wagon and in order.

    `span`, `refused` and `foreseen` are those of `replay`.
    """
    engine = _Recorder(ModelRuntime(model))
    lifecycle = engine.runtime.lifecycle
    thinned = [np.zeros(0, _SCORE)]
    pending: list[Rows] = []
    pending_count = 0
    for _ in replay(engine, events, start, end, span, refused, foreseen):
        while engine.scores:
            rows = engine.scores.pop(0)
            pending.append(rows)
            pending_count += len(rows)
        if pending_count >= _THIN_EVERY:
            thinned.append(_thin(_by_wagon(pending), lifecycle, ladder))
            pending = []
            pending_count = 0
    scores = _thin(_by_wagon(thinned + pending), lifecycle, ladder)
    # The engine numbers wagons by their slots, and the caller by their order in `events`.
    numbers = {wagon_id: number for number, wagon_id in enumerate(events.wagon_ids)}
    scores["wagon"] = np.array([numbers[name] for name in engine.states.wagon_ids], np.int64)[scores["wagon"]]
    return scores


def run_lifecycle(model: RiskModel, scores: Rows, side: Side, thresholds: Thresholds) -> pl.DataFrame:
    """The alerts that `side` leads to. One that is still open is resolved FOREVER."""
    variant = copy.copy(model)
    variant.card = model.card.model_copy(update={"thresholds": thresholds})
    lifecycle = Lifecycle(variant)
    rows = _thin(_from_first_high(scores, side, thresholds), lifecycle, [thresholds])
    alert_states: dict[int, AlertState] = {}
    alerts: list[tuple[int, int, int, str | None]] = []
    observed = zip(*(rows[name].tolist() for name in Observation._fields), strict=True)
    could_raise = _could_raise(rows, side, thresholds).tolist()
    columns = (rows["wagon"].tolist(), rows["misread_since"].tolist(), could_raise, observed)
    for wagon, misread_since, is_high, fields in zip(*columns, strict=True):
        alert_state = alert_states.get(wagon)
        if not (is_high or (alert_state and alert_state.is_open)):
            continue
        if alert_state and misread_since != FOREVER:
            alert_state = alert_state.without_triggers_since(misread_since)
        seen = Observation._make(fields)
        alert_state, transition = lifecycle.on_score(alert_state, seen)
        if transition:
            raised_at = alert_state.raised_at if alert_state and transition.step != "raised" else seen.as_of
            alert_state = _state_after(transition, raised_at, seen)
            if transition.step == "resolved":
                alerts.append((wagon, raised_at, seen.as_of, transition.resolution))
        if alert_state:
            alert_states[wagon] = alert_state
    alerts += [
        (wagon, alert_state.raised_at, FOREVER, None)
        for wagon, alert_state in alert_states.items()
        if alert_state.is_open
    ]
    return pl.DataFrame(alerts, ALERTS, orient="row")


def _could_raise(rows: Rows, side: Side, thresholds: Thresholds) -> Rows:
    """False only for a score that can raise no alert."""
    found: Rows = np.zeros(len(rows), bool)
    if side == "rule":
        found |= rows["simple_risk"] >= thresholds.raise_at
    if side in ("model", "together"):
        found |= np.maximum(rows["risk"], rows["doubted_risk"]) >= thresholds.raise_at
    if side in ("rules", "together"):
        found |= rows["rules"] | rows["doubted_rules"] != 0
    return found


def _from_first_high(scores: Rows, side: Side, thresholds: Thresholds) -> Rows:
    """Each wagon's scores from the first that could raise an alert, less what `side` does not go by."""
    wagons = np.ascontiguousarray(scores["wagon"])
    places = np.arange(len(scores))
    last_high = np.maximum.accumulate(np.where(_could_raise(scores, side, thresholds), places, -1))
    rows: Rows = scores.compress((last_high >= 0) & (wagons[last_high] == wagons))
    if side == "rule":
        rows["risk"] = rows["simple_risk"]
    if side == "rules":
        rows["risk"] = 0
    if side in ("rule", "rules"):
        rows["doubted_risk"] = 0
    if side in ("model", "rule"):
        rows["rules"] = rows["doubted_rules"] = 0
    rows["simple_risk"] = rows["risk"]
    return rows


def _state_after(transition: Transition, raised_at: int, seen: Observation) -> AlertState:
    """Only the fields that the lifecycle reads. No message is written, so the rest are left empty."""
    return AlertState(
        sequence=0,
        alert_id="",
        status=transition.status,
        severity=transition.severity,
        resolution=transition.resolution,
        raised_at=raised_at,
        shelved_until=FOREVER,
        as_of=seen.as_of,
        serial=seen.serial,
        model_id="",
        risk=seen.risk,
        log_odds=0,
        values={},
        history="[]",
        latched=False,
        triggers=transition.triggers,
        worked_at=max(raised_at, seen.worked_at),
        silent=seen.silent,
    )


def _by_wagon(parts: list[Rows]) -> Rows:
    rows = join_rows(parts)
    ordered: Rows = rows.take(np.argsort(rows["wagon"], kind="stable"))
    return ordered


def _thin(rows: Rows, lifecycle: Lifecycle, ladder: Sequence[Thresholds]) -> Rows:
    """Drop the scores that can raise or resolve no alert: those that tell the same as the one before."""
    levels = np.unique([(step.clear_at, step.raise_at) for step in ladder])
    rules_changed = _changes(rows["wagon"]) | _changes(rows["rules"])
    notable = rules_changed | _changes(rows["doubted_rules"]) | _changes(rows["worked_at"])
    notable |= rows["retired"] | (rows["visit_serial"] != NO_VISIT) | (rows["misread_since"] != FOREVER)
    notable |= _changes(rows["down_since"] > rows["as_of"] - lifecycle.longest_down)
    for name in ("risk", "doubted_risk", "simple_risk"):
        notable |= _changes(levels.searchsorted(rows[name], "right"))
    # What a score cannot do at once falls to the first one of a later moment.
    keep = _with_followers(rows["as_of"], notable, 0)
    if lifecycle.hold_spans:
        keep |= _with_followers(rows["as_of"], rules_changed, max(lifecycle.hold_spans.values()))
    thinned: Rows = rows.compress(keep)
    return thinned


def _changes(column: Rows) -> Rows:
    changed = np.ones(len(column), bool)
    changed[1:] = column[1:] != column[:-1]
    return changed


def _with_followers(times: Rows, marked: Rows, span: int) -> Rows:
    """The marked rows, those up to `span` after each, and the first one beyond."""
    last_marked = np.maximum.accumulate(np.arange(len(times)) * marked)
    is_within = times <= times[last_marked] + span
    found: Rows = is_within | np.roll(is_within, 1)
    return found
