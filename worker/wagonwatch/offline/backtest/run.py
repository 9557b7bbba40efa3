"""A backtest from end to end."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import polars as pl

from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.timeline import drop_far_future, encode_history
from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.card import Thresholds, logit, sigmoid
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import DAY, parse_time, to_iso
from wagonwatch.offline.backtest.facts import Facts
from wagonwatch.offline.backtest.scores import ALERTS, run_lifecycle, score_history
from wagonwatch.offline.backtest.tally import Tally, alert_visits, rota_visits, tally

BACKTEST_FORMAT = 1

Policy = Literal["model", "rule", "interval", "none"]

_ODDS_FACTORS = (1 / 8, 1 / 4, 1 / 2, 2 / 3, 3 / 2, 2, 4, 8)
_HORIZONS_BETWEEN_VISITS = (1, 2, 3, 6, 12)


@dataclass(frozen=True)
class Costs:
    miss: float
    visit: float
    # Nobody gave them: they are those at which the model's own threshold just pays.
    assumed: bool = False

    def of(self, counts: Tally, strict: bool = False) -> float:
        """A visit that a repair followed adds nothing: the wagon went to the workshop anyway."""
        return self.visit * (counts.visits - (0 if strict else counts.repaired)) + self.miss * counts.missed


@dataclass(frozen=True)
class Line:
    """`setting` is a threshold, or days between visits. `own`: the model's threshold, or as many visits."""

    policy: Policy
    setting: float | None
    counts: Tally
    own: bool = False


@dataclass(frozen=True)
class Backtest:
    model: RiskModel
    facts: Facts
    costs: Costs
    lines: list[Line]
    warnings: list[str]

    def weekly(self, count: int) -> float:
        """For 1,000 wagons in service."""
        return 1000 * count / self.facts.wagon_weeks

    def as_json(self) -> dict[str, Any]:
        facts, rule = self.facts, self.model.card.rule
        return {
            "format": BACKTEST_FORMAT,
            "model_id": self.model.model_id,
            "from": to_iso(facts.start),
            "until": to_iso(facts.end),
            "horizon_days": facts.horizon / DAY,
            "wagons": facts.spells["wagon"].n_unique(),
            "wagon_weeks": facts.wagon_weeks,
            "failures": facts.failures.height,
            "rule_feature": rule and rule.feature,
            "costs": asdict(self.costs),
            "warnings": self.warnings,
            "policies": [self._line(line) for line in self.lines],
        }

    def _line(self, line: Line) -> dict[str, Any]:
        counts, key = line.counts, "interval_days" if line.policy == "interval" else "raise_at"
        return {
            "policy": line.policy,
            key: line.setting,
            "own": line.own,
            **asdict(counts),
            "alerts_per_1000_wagons_a_week": self.weekly(counts.alerts),
            "visits_per_1000_wagons_a_week": self.weekly(counts.visits),
            "recall": counts.recall,
            "precision": counts.precision,
            "strict_precision": counts.strict_precision,
            "cost": self.costs.of(counts),
            "strict_cost": self.costs.of(counts, strict=True),
        }


def backtest(
    model: RiskModel,
    history: History,
    start: int,
    until: int | None = None,
    thresholds: Sequence[float] = (),
    costs: Costs | None = None,
) -> Backtest:
    events = drop_far_future(encode_history(history, model.fleet))
    if not len(events):
        raise UserError("The data folder holds no events.")
    facts, own = Facts.of(model.fleet, events, start, until), model.card.thresholds
    steps = ladder(own, thresholds)
    with progress("Scoring the history", facts.end - facts.start) as advance:
        scores = score_history(model, events, facts.start, facts.end, steps, advance)
    sides: list[Policy] = ["model", "rule"] if model.card.rule else ["model"]
    lines = []
    with progress("Running the alerts at each threshold", len(sides) * len(steps)) as advance:
        for side in sides:
            for step in steps:
                counts = tally(alert_visits(run_lifecycle(model, scores, side, step), facts), facts)
                lines.append(Line(side, step.raise_at, counts, step == own))
                advance(1)
    lines += _rotas(facts, next(line.counts.visits for line in lines if line.own))
    lines.append(Line("none", None, tally(alert_visits(pl.DataFrame(schema=ALERTS), facts), facts)))
    return Backtest(model, facts, costs or _costs(model), lines, _warnings(model, facts))


def ladder(own: Thresholds, asked: Sequence[float] = ()) -> list[Thresholds]:
    """The model's thresholds and others, whose levels lie as far apart in log-odds."""
    centre = logit(own.raise_at)
    asked = asked or [float(f"{sigmoid(centre + math.log(factor)):.2g}") for factor in _ODDS_FACTORS]
    steps = [own]
    for raise_at in set(asked) - {own.raise_at, 1.0}:
        clear_at, critical_at = (
            min(sigmoid(logit(level) + logit(raise_at) - centre), 1 - 1e-12)
            for level in (own.clear_at, own.critical_at)
        )
        steps.append(Thresholds(raise_at=raise_at, clear_at=min(clear_at, raise_at), critical_at=critical_at))
    return sorted(steps, key=lambda step: step.raise_at)


def _rotas(facts: Facts, visits: int) -> list[Line]:
    intervals = {facts.horizon * count: False for count in _HORIZONS_BETWEEN_VISITS}
    if visits and (same := round(7 * facts.wagon_weeks / visits) * DAY) >= facts.horizon:
        intervals[min(same, 100_000 * DAY)] = True
    return [
        Line("interval", interval / DAY, tally(rota_visits(interval, facts), facts), own)
        for interval, own in sorted(intervals.items())
    ]


def _costs(model: RiskModel) -> Costs:
    given = model.fleet.alerts
    if given.miss_cost and given.visit_cost:
        return Costs(given.miss_cost, given.visit_cost)
    return Costs(float(f"{1 / model.card.thresholds.raise_at:.2g}"), 1, assumed=True)


def _warnings(model: RiskModel, facts: Facts) -> list[str]:
    found, until = [], model.card.trained_until
    if until is None:
        found.append("The model does not say when its training ended. It may have seen this period.")
    elif facts.start < parse_time(until):
        found.append(
            f"This period overlaps the model's training, which ran until {until[:10]}. It has seen these "
            "failures, so the figures flatter it. For a fair test, train another with "
            f"`wagonwatch train --until {to_iso(facts.start)[:10]}`."
        )
    if facts.end - facts.start < facts.horizon:
        found.append(
            "The period is shorter than the horizon, so precision cannot be judged. Give an earlier --from."
        )
    return found
