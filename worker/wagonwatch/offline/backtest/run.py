"""A backtest from end to end."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.model.card import Thresholds, logit, sigmoid
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import DAY, parse_time, to_iso
from wagonwatch.offline.backtest.facts import Facts, judged_period, nothing_to_judge
from wagonwatch.offline.backtest.parts import judge_parts
from wagonwatch.offline.backtest.scores import ALERTS, Side
from wagonwatch.offline.backtest.share import Run, judge_share
from wagonwatch.offline.backtest.tally import (
    Tally,
    alert_visits,
    count_visits,
    interval_visits,
    tally,
)
from wagonwatch.offline.fleet_units import FleetUnits
from wagonwatch.offline.replay import report_refused
from wagonwatch.offline.training.outcomes import FailureHistory

BACKTEST_FORMAT = 1

Policy = Side | Literal["interval", "none"]

_ODDS_FACTORS = (1 / 8, 1 / 4, 1 / 2, 2 / 3, 3 / 2, 2, 4, 8)
_HORIZONS_BETWEEN_VISITS = (1, 2, 3, 6, 12)


@dataclass(frozen=True)
class Costs:
    miss: float
    visit: float
    # True if no costs were given. They are then those at which the model's own threshold just pays.
    assumed: bool = False

    def of(self, counts: Tally, strict: bool = False) -> float:
        """A visit that a repair followed adds nothing: the wagon went to the workshop anyway."""
        return self.visit * (counts.visits - (0 if strict else counts.repaired)) + self.miss * counts.missed

    def describe(self, remedy: str) -> str:
        """`remedy` says how to give the costs, if they were assumed."""
        source = f", assumed from the threshold: {remedy}" if self.assumed else ""
        return f"A visit costs {self.visit:,.10g} and a missed failure {self.miss:,.10g}{source}."


@dataclass(frozen=True)
class PolicyResult:
    """The result of one policy at one setting: a row of the table."""

    policy: Policy
    # A threshold, or the days between visits.
    setting: float | None
    counts: Tally
    # Whether this is the model's own threshold, or the interval that takes as many visits.
    own: bool = False


@dataclass(frozen=True)
class Backtest:
    model: RiskModel
    facts: Facts
    costs: Costs
    lines: list[PolicyResult]
    warnings: list[str]
    # The measures of the model's parts and horizons, if it has any.
    further: dict[str, Any]

    @property
    def own(self) -> PolicyResult:
        """What the worker would do: the model at its own threshold, with the fleet's rules if it has any."""
        return _as_deployed(self.lines)

    def weekly(self, count: int) -> float:
        """A count over the period, as a weekly rate for 1,000 wagons in service."""
        return 1000 * count / self.facts.wagon_weeks

    def as_json(self) -> dict[str, Any]:
        facts = self.facts
        rule = self.model.card.rule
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
            "rules": list(self.model.fleet.rules),
            "costs": asdict(self.costs),
            "warnings": self.warnings,
            "policies": [self._line(line) for line in self.lines],
            **self.further,
        }

    def _line(self, line: PolicyResult) -> dict[str, Any]:
        counts = line.counts
        key = "interval_days" if line.policy == "interval" else "raise_at"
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
    history: Shares,
    start: int,
    until: int | None = None,
    thresholds: Sequence[float] = (),
    costs: Costs | None = None,
    with_parts: bool = True,
) -> Backtest:
    units = FleetUnits(model, history.runner)
    timelines = to_timelines(history, model.fleet, keep_repeats=True, gatherer=units)
    outcomes = FailureHistory.of(timelines)
    period = judged_period(model.fleet, outcomes, start, until)
    own = model.card.thresholds
    steps = ladder(own, thresholds)
    runs: list[Run] = [("model", step) for step in steps]
    if model.fleet.rules:
        runs += [("rules", own), ("together", own)]
    if model.card.rule:
        runs += [("rule", step) for step in steps]
    span = (timelines.first, timelines.last)
    judge = partial(judge_share, model, runs, outcomes.failures, period, span)
    shares = list(units.replay(timelines, judge, "Scoring the history"))
    report_refused(sum((share.refused for share in shares), Counter()))
    facts_by_share = [share.facts for share in shares]
    facts = Facts.joined(facts_by_share)
    if not facts.spells.height:
        raise nothing_to_judge(outcomes)
    lines = []
    for number, (side, step) in enumerate(runs):
        counts = tally([share.counts[number] for share in shares])
        lines.append(PolicyResult(side, None if side == "rules" else step.raise_at, counts, step == own))
    for interval, is_matching in _intervals(facts, _as_deployed(lines).counts.visits):
        counts = tally([count_visits(interval_visits(interval, each), each) for each in facts_by_share])
        lines.append(PolicyResult("interval", interval / DAY, counts, is_matching))
    no_visits = alert_visits(ALERTS.to_frame(), facts)
    lines.append(PolicyResult("none", None, tally([count_visits(no_visits, facts)])))
    further = judge_parts(model, timelines, outcomes, facts) if with_parts else {}
    return Backtest(model, facts, costs or costs_of(model), lines, _warnings(model, facts), further)


def _as_deployed(lines: list[PolicyResult]) -> PolicyResult:
    own = {line.policy: line for line in lines if line.own}
    return own.get("together") or own["model"]


def ladder(own: Thresholds, asked: Sequence[float] = ()) -> list[Thresholds]:
    """The model's thresholds, and a set for each other risk asked for, in rising order.

    In every set, the clearing and critical levels lie as far from `raise_at` in log-odds as the model's do.
    """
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


def _intervals(facts: Facts, model_visits: int) -> list[tuple[int, bool]]:
    """The usual intervals and, marked true, the one that takes as many visits as the model."""
    intervals = {facts.horizon * count: False for count in _HORIZONS_BETWEEN_VISITS}
    if model_visits:
        matching = round(7 * facts.wagon_weeks / model_visits) * DAY
        if matching >= facts.horizon:
            intervals[min(matching, 100_000 * DAY)] = True
    return sorted(intervals.items())


def costs_of(model: RiskModel) -> Costs:
    given = model.fleet.alerts
    if given.miss_cost and given.visit_cost:
        return Costs(given.miss_cost, given.visit_cost)
    return Costs(float(f"{1 / model.card.thresholds.raise_at:.2g}"), 1, assumed=True)


def _warnings(model: RiskModel, facts: Facts) -> list[str]:
    found = []
    until = model.card.trained_until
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
