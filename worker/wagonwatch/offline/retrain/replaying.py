"""What a model would have said over the judged days, worked out a share of the wagons at a time."""

from functools import partial

import numpy as np
import polars as pl

from wagonwatch.adapters.shares.timelines import ShareTimeline, Timelines
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import DAY
from wagonwatch.core.units.foresight import Foreseen
from wagonwatch.offline.backtest.facts import Facts
from wagonwatch.offline.backtest.scores import run_lifecycle, score_history
from wagonwatch.offline.fleet_units import FleetUnits
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.table import label_at
from wagonwatch.offline.units import in_units_of

_SNAPSHOT_TIMES = 12
_SNAPSHOT_WAGONS = 20_000
_SNAPSHOTS = pl.Schema({"wagon": pl.Int64(), "risk": pl.Float64(), "failed": pl.Boolean()})


def replay_alerts(model: RiskModel, timelines: Timelines, facts: Facts) -> pl.DataFrame:
    """Those of the model and its rules together. `timelines` are the model's own, with their repeats."""
    of_share = partial(_alerts_of_share, model, facts.start, facts.end, (timelines.first, timelines.last))
    units = FleetUnits(model, timelines.runner)
    units.read(timelines)
    return pl.concat(units.replay(timelines, of_share, f"Replaying the alerts of model {model.model_id}"))


def _alerts_of_share(
    model: RiskModel,
    start: int,
    end: int,
    span: tuple[int, int],
    share: ShareTimeline,
    foreseen: list[Foreseen],
) -> pl.DataFrame:
    thresholds = model.card.thresholds
    scores = score_history(model, share.events, start, end, [thresholds], span, foreseen=foreseen)
    return share.in_fleet(run_lifecycle(model, scores, "together", thresholds))


def snapshot_risks(
    model: RiskModel, timelines: Timelines, outcomes: FailureHistory, start: int
) -> pl.DataFrame:
    """Each `risk` and whether its `wagon` then `failed`. Models of one horizon get the same rows."""
    last = outcomes.end - round(model.fleet.label.horizon_days * DAY)
    if model.card.kind == "rules" or last < start:
        return _SNAPSHOTS.to_frame()
    times = np.unique(np.linspace(start, last, _SNAPSHOT_TIMES).astype(np.int64))
    timelines = in_units_of(model, timelines.without_repeats())
    drawn = timelines.sample(_SNAPSHOT_WAGONS / len(timelines.wagon_ids))
    table = label_at(model.fleet, drawn, times, outcomes)
    return pl.DataFrame([table.rows.wagon, model.risk(table.rows.values), table.label], _SNAPSHOTS)
