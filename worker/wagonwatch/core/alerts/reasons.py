"""Why a wagon is at risk, why now, and which inputs are in doubt. `j` is a feature's index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wagonwatch.core.alerts.wording import Facts, Wording
from wagonwatch.core.events.batch import Floats, read_label
from wagonwatch.core.features.columns import FeatureColumns
from wagonwatch.core.features.quality import ISSUES, MISSING
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Rows
from wagonwatch.core.times import to_iso
from wagonwatch_schemas.alerts import Value
from wagonwatch_schemas.events import KINDS

Json = dict[str, Any]

# "Why now" names this many features, and adds up the rest.
_NAMED_CHANGES = 5
# A smaller gap in log-odds is rounding, and not a change of model.
_ROUNDING = 1e-10


def points_per_log_odds(start: float, end: float) -> float:
    """The one factor that turns changes in log-odds into points of risk that add up."""
    if abs(end - start) < 1e-6:
        risk = sigmoid((start + end) / 2)
        return 100 * risk * (1 - risk)
    return 100 * (sigmoid(end) - sigmoid(start)) / (end - start)


def rank_reasons(wording: Wording, facts: Facts, contributions: Floats, points: Floats) -> list[Json]:
    """A reason for each feature, the largest contribution first, whatever its sign."""
    columns = (wording.names, wording.groups, facts.values, wording.usual, facts.texts)
    reasons = [
        {
            "feature": name,
            "group": group,
            "value": value,
            "usual": usual,
            "contribution": contribution,
            "points": own_points,
            "text": wording.with_points(text, own_points),
        }
        for name, group, value, usual, text, contribution, own_points in zip(
            *columns, contributions.tolist(), points.tolist(), strict=True
        )
    ]
    for j, readings in facts.deciding.items():
        reasons[j]["readings"] = readings
    return [reasons[j] for j in _largest_first(contributions)]


def describe_maintenance(row: rec.Row) -> Json:
    component, code, event_id = read_label(row["label"])
    return {
        "time": to_iso(row["time"]),
        "kind": KINDS[row["kind"]],
        "component": component,
        "code": code,
        "event_id": event_id,
    }


@dataclass(frozen=True)
class ReferenceScore:
    """The earlier score with which "why now" compares. `log_odds` is what the model of that day gave."""

    as_of: int
    serial: int
    log_odds: float
    inputs: Floats


class _Change(NamedTuple):
    """One entry of "why now"."""

    cause: str
    log_odds: float
    text: str
    feature: str | None = None
    before: Value = None
    value: Value = None
    readings: Sequence[str] = ()


class Reasons:
    def __init__(self, columns: FeatureColumns, specs: Rows, wording: Wording) -> None:
        self._columns = columns
        self._specs = specs
        # A derived feature rests on the same events as its sources.
        sources = columns.sources[: columns.feature_count]
        self._filters = np.array([np.bitwise_or.reduce(specs["filters"][own]) for own in sources])
        self._wording = wording

    def why(self, facts: Facts, contributions: Floats, scale: float, record: Record) -> list[Json]:
        """The ranked reasons, each with the event behind it. `scale` is from `points_per_log_odds`."""
        reasons = rank_reasons(self._wording, facts, contributions, contributions * scale)
        events = self._events_behind(record)
        for reason in reasons:
            reason["event"] = events.get(reason["feature"])
        return reasons

    def groups(self, reasons: list[Json]) -> dict[str, float]:
        """Each group's points, the highest first."""
        points: dict[str, float] = {}
        for reason in reasons:
            if reason["group"]:
                points[reason["group"]] = points.get(reason["group"], 0) + reason["points"]
        return dict(sorted(points.items(), key=lambda item: -item[1]))

    def why_now(
        self,
        reference: ReferenceScore,
        log_odds: float,
        shifts: Floats,
        before: list[Value],
        facts: Facts,
        record: Record,
    ) -> list[Json]:
        """What has moved the risk since `reference`.

        `shifts` has the change in each feature's contribution, under today's model. What they leave
        unexplained is due to a change of model.
        """
        phrases = self._wording.phrases
        had_event = self._had_event_since(record, reference.serial)
        shift_of = shifts.tolist()
        moved = [j for j in _largest_first(shifts) if shift_of[j]]
        values, deciding, _texts = facts
        changes = [
            self._feature_change(j, shift_of[j], before[j], values[j], had_event[j], deciding.get(j, ()))
            for j in moved[:_NAMED_CHANGES]
        ]
        unexplained = log_odds - reference.log_odds - float(shifts.sum())
        if abs(unexplained) > _ROUNDING:
            changes.append(_Change("model", unexplained, phrases["model"]))
        changes.sort(key=lambda change: -abs(change.log_odds))
        if others := moved[_NAMED_CHANGES:]:
            changes.append(_Change("other", float(shifts[others].sum()), phrases["other"]))
        scale = points_per_log_odds(reference.log_odds, log_odds)
        return [
            {
                "feature": change.feature,
                "cause": change.cause,
                "before": change.before,
                "value": change.value,
                "change": change.log_odds,
                "points": change.log_odds * scale,
                "text": self._wording.with_points(change.text, change.log_odds * scale),
                **({"readings": change.readings} if change.readings else {}),
            }
            for change in changes
        ]

    def data_quality(self, issues: Rows, reported: list[Value], effective: list[Value]) -> list[Json]:
        """`issues` has an index into `ISSUES` for each feature."""
        wording = self._wording
        found = []
        for j in np.flatnonzero(issues).tolist():
            issue = ISSUES[issues[j]]
            used = wording.usual[j] if issues[j] == MISSING else effective[j]
            found.append(
                {
                    "feature": wording.names[j],
                    "issue": issue,
                    "reported": reported[j],
                    "used": used,
                    "text": wording.doubt(j, issue, reported[j], used),
                }
            )
        return found

    def _feature_change(
        self, j: int, shift: float, before: Value, value: Value, had_event: bool, readings: Sequence[str]
    ) -> _Change:
        wording = self._wording
        cause = "event" if had_event else "time"
        if before == value:
            cause = "interaction"
        text = wording.movement(j, cause, before, value, readings)
        return _Change(cause, shift, text, wording.names[j], before, value, readings)

    def _events_behind(self, record: Record) -> dict[str, Json]:
        """By feature, the latest maintenance event that matches its filter, if there is one."""
        newest_first = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)[::-1]
        if not len(newest_first):
            return {}
        # A row for each feature, and a column for each event.
        matches = newest_first["filters"] & self._filters[:, None] != 0
        matches &= newest_first["cancelled"] == 0
        latest = matches.argmax(axis=1).tolist()
        matched = matches.any(axis=1).nonzero()[0].tolist()
        events = {row: describe_maintenance(newest_first[row]) for row in {latest[j] for j in matched}}
        return {self._wording.names[j]: events[latest[j]] for j in matched}

    def _had_event_since(self, record: Record, serial: int) -> list[bool]:
        """For each feature, whether it reads an event that came after the wagon's event number `serial`."""
        maintenance = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
        touched_filters = np.bitwise_or.reduce(maintenance["touched"][maintenance["serial"] > serial])
        by_maintenance = (self._specs["filters"] | self._specs["renewal_filters"]) & touched_filters != 0
        cells = rec.read_rows(record, rec.CELLS, rec.CELL)
        # The extra False answers for a feature with no cell, whose index is -1.
        changed = np.append(cells["serial"] > serial, False)
        by_cell = changed[self._specs["cell"]] | changed[self._specs["feed"]]
        had_event = (by_maintenance | by_cell).tolist()
        return [any(had_event[source] for source in sources) for sources in self._columns.sources]


def _largest_first(sizes: Floats) -> list[int]:
    order: list[int] = np.argsort(-np.abs(sizes), kind="stable").tolist()
    return order
