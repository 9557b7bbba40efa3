"""Why a wagon is at risk, why now, and which inputs are in doubt."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.events.batch import Floats, read_label
from wagonwatch.core.features.quality import ISSUES, MISSING
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Rows
from wagonwatch.core.times import to_iso
from wagonwatch_schemas.alerts import Value
from wagonwatch_schemas.events import KINDS

Json = dict[str, Any]

_MOVERS = 5


def points_per_log_odds(start: float, end: float) -> float:
    """The one factor that turns changes in log-odds into points of risk that add up."""
    if abs(end - start) < 1e-6:
        risk = sigmoid((start + end) / 2)
        return 100 * risk * (1 - risk)
    return 100 * (sigmoid(end) - sigmoid(start)) / (end - start)


def work_done(work: rec.Row) -> Json:
    component, code, event_id = read_label(work["label"])
    when, kind = to_iso(work["time"]), KINDS[work["kind"]]
    return {"time": when, "kind": kind, "component": component, "code": code, "event_id": event_id}


@dataclass(frozen=True)
class Earlier:
    """A reference score. `log_odds` is what the model of that day gave."""

    as_of: int
    serial: int
    log_odds: float
    inputs: Floats


class Reasons:
    def __init__(self, names: list[str], specs: Rows, wording: Wording) -> None:
        self.names, self.specs, self.wording = names, specs, wording
        self._groups = [feature.group for feature in wording.features]

    def why(self, values: list[Value], contributions: Floats, scale: float, record: Record) -> list[Json]:
        wording, events, sizes = self.wording, self._events_behind(record), contributions.tolist()
        return [
            {
                "feature": self.names[j],
                "group": self._groups[j],
                "value": values[j],
                "usual": wording.usual[j],
                "contribution": sizes[j],
                "points": sizes[j] * scale,
                "text": wording.with_points(wording.fact(j, values[j]), sizes[j] * scale),
                "event": events[j],
            }
            for j in np.argsort(-np.abs(contributions), kind="stable").tolist()
        ]

    def groups(self, reasons: list[Json]) -> dict[str, float]:
        points: dict[str, float] = {}
        for reason in reasons:
            if reason["group"]:
                points[reason["group"]] = points.get(reason["group"], 0) + reason["points"]
        return dict(sorted(points.items(), key=lambda item: -item[1]))

    def why_now(
        self,
        earlier: Earlier,
        log_odds: float,
        changes: Floats,
        before: list[Value],
        values: list[Value],
        record: Record,
    ) -> list[Json]:
        """`changes` are under today's model. What they leave unexplained is due to a change of model."""
        words, scale = self.wording, points_per_log_odds(earlier.log_odds, log_odds)
        fed = self._fed_since(record, earlier.serial)
        order = [j for j in np.argsort(-np.abs(changes), kind="stable").tolist() if changes[j]]
        moves: list[tuple[int | None, str, float, str]] = []
        for j in order[:_MOVERS]:
            cause = "interaction" if before[j] == values[j] else "event" if fed[j] else "time"
            phrase = (
                words.phrases[cause]
                if cause == "interaction"
                else words.phrases["moved"] + words.phrases[cause]
            )
            text = phrase.format(
                label=words.labels[j], before=words.value(j, before[j]), value=words.value(j, values[j])
            )
            moves.append((j, cause, float(changes[j]), text))
        if abs(by_model := log_odds - earlier.log_odds - float(changes.sum())) > 1e-10:
            moves.append((None, "model", by_model, words.phrases["model"]))
        moves.sort(key=lambda transition: -abs(transition[2]))
        if order[_MOVERS:]:
            moves.append((None, "other", float(changes[order[_MOVERS:]].sum()), words.phrases["other"]))
        return [
            {
                "feature": None if j is None else self.names[j],
                "cause": cause,
                "before": None if j is None else before[j],
                "value": None if j is None else values[j],
                "change": change,
                "points": change * scale,
                "text": words.with_points(text, change * scale),
            }
            for j, cause, change, text in moves
        ]

    def data_quality(self, doubts: Rows, reported: list[Value], effective: list[Value]) -> list[Json]:
        words, found = self.wording, []
        for j in np.flatnonzero(doubts).tolist():
            issue, used = ISSUES[doubts[j]], words.usual[j] if doubts[j] == MISSING else effective[j]
            text = (
                words.labels[j]
                + words.phrases["colon"]
                + words.phrases[issue].format(words.value(j, reported[j]))
            )
            if used != reported[j]:
                text += words.phrases["judged on"].format(words.value(j, used))
            found.append(
                {
                    "feature": self.names[j],
                    "issue": issue,
                    "reported": reported[j],
                    "used": used,
                    "text": text,
                }
            )
        return found

    def _events_behind(self, record: Record) -> list[Json | None]:
        """For each feature with a filter, its latest match."""
        works = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)[::-1]
        if not len(works):
            return [None] * len(self.names)
        matches = (works["filters"] & self.specs["filters"][:, None] != 0) & (works["cancelled"] == 0)
        latest = np.where(matches.any(axis=1), matches.argmax(axis=1), -1).tolist()
        events = {row: work_done(works[row]) for row in set(latest) if row >= 0}
        return [events.get(row) for row in latest]

    def _fed_since(self, record: Record, serial: int) -> list[bool]:
        works, cells = (
            rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW),
            rec.read_rows(record, rec.CELLS, rec.CELL),
        )
        touched = np.bitwise_or.reduce(works["touched"][works["serial"] > serial])
        # The extra False answers for a term with no cell, whose index is -1.
        changed = np.append(cells["serial"] > serial, False)
        fed = (
            (self.specs["filters"] & touched != 0) | changed[self.specs["cell"]] | changed[self.specs["feed"]]
        )
        return fed.tolist()  # type: ignore[no-any-return]
