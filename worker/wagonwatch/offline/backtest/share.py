"""Judging one share. The processes that do it need not import what only the report uses."""

from collections import Counter
from typing import NamedTuple

import polars as pl

from wagonwatch.adapters.shares.timelines import ShareTimeline
from wagonwatch.core.model.card import Thresholds
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.units.foresight import Foreseen
from wagonwatch.offline.backtest.facts import Facts
from wagonwatch.offline.backtest.scores import Side, run_lifecycle, score_history
from wagonwatch.offline.backtest.tally import (
    Counts,
    alert_visits,
    count_visits,
)

Run = tuple[Side, Thresholds]


class JudgedShare(NamedTuple):
    facts: Facts
    # For each run.
    counts: list[Counts]
    refused: Counter[int]


def judge_share(
    model: RiskModel,
    runs: list[Run],
    failures: pl.DataFrame,
    period: tuple[int, int],
    span: tuple[int, int],
    share: ShareTimeline,
    foreseen: list[Foreseen],
) -> JudgedShare:
    facts = Facts.of(model.fleet, share, failures, *period)
    refused: Counter[int] = Counter()
    scores = score_history(model, share.events, *period, [step for _, step in runs], span, refused, foreseen)
    alerts = (share.in_fleet(run_lifecycle(model, scores, side, step)) for side, step in runs)
    return JudgedShare(facts, [count_visits(alert_visits(own, facts), facts) for own in alerts], refused)
