"""How today's risks, alerts and top reasons would shift from one model to another."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from wagonwatch.adapters.charts.text import align
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.counts import counted
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.model.backfill import load_history, recent_days
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER

# The most wagons that are compared.
SAMPLE = 5000
_REASONS_SHOWN = 5


def assess(scoring: Scoring, states: WagonStates, now: int = NEVER) -> pl.DataFrame:
    """Each wagon in service: `wagon_id`, `risk`, `is_high`, and its `top_reason` if the model gives any."""
    model = scoring.model
    inputs = scoring.read(states.records, make_steps(np.arange(len(states)), TICK, now), scoring.no_events)
    risks = model.risk(inputs.effective)
    top_columns = model.explain(inputs.effective).argmax(axis=1)
    top_reasons = pl.Series(model.fleet.feature_names).gather(top_columns)
    return pl.DataFrame(
        {
            "wagon_id": pl.Series(states.wagon_ids, dtype=pl.String).gather(inputs.scores["slot"].copy()),
            "risk": risks,
            "is_high": risks >= model.card.thresholds.raise_at,
            "top_reason": top_reasons.clear(len(risks)) if model.card.kind == "rules" else top_reasons,
        }
    )


def assess_history(model: RiskModel, timelines: Timelines) -> pl.DataFrame:
    """As `assess`, on the records that a backfill would build. Any model gets the same sample of wagons."""
    drawn = timelines.sample(SAMPLE / len(timelines.wagon_ids))
    # A silent feed's last value is held only if the wagon was scored while the feed still spoke.
    days = recent_days(timelines.last, len(timelines.wagon_ids))
    shares = drawn.map(partial(_assess_share, model, days, timelines.last), "Scoring the wagons", brief=True)
    return pl.concat(shares).sort("wagon_id")


def _assess_share(model: RiskModel, days: range, now: int, share: Timeline) -> pl.DataFrame:
    scoring = Scoring(model)
    states = WagonStates(scoring.layout)
    load_history(scoring, states, share.events, days)
    return assess(scoring, states, now)


@dataclass(frozen=True)
class Standing:
    """What one model makes of the wagons."""

    model_id: str
    # None for a model of rules alone, which estimates no risk.
    mean_risk: float | None
    raise_at: float | None
    high: int
    # For each feature, the wagons whose top reason it is.
    top_reasons: dict[str, int]

    @classmethod
    def of(cls, model: RiskModel, wagons: pl.DataFrame) -> Self:
        if model.card.kind == "rules":
            return cls(model.model_id, None, None, 0, {})
        return cls(
            model.model_id,
            float(wagons["risk"].to_numpy().mean()),
            model.card.thresholds.raise_at,
            int(wagons["is_high"].sum()),
            dict(Counter(wagons["top_reason"]).most_common()),
        )


@dataclass(frozen=True)
class Shift:
    wagons: int
    live: Standing
    challenger: Standing
    # How far risks move, in percentage points.
    mean_move: float
    largest_move: float
    # The wagons that rise over the threshold, that fall under it, and whose top reason changes.
    rising: int
    falling: int
    new_top_reason: int


def find_shift(live: RiskModel, old: pl.DataFrame, challenger: RiskModel, new: pl.DataFrame) -> Shift | None:
    """`old` and `new` are the two models' assessments. None if they share no wagon."""
    old = old.join(new, on="wagon_id", how="semi").sort("wagon_id")
    new = new.join(old, on="wagon_id", how="semi").sort("wagon_id")
    if old.is_empty():
        return None
    moves = 100 * np.abs((new["risk"] - old["risk"]).to_numpy())
    return Shift(
        wagons=old.height,
        live=Standing.of(live, old),
        challenger=Standing.of(challenger, new),
        mean_move=float(moves.mean()),
        largest_move=float(moves.max()),
        rising=int((new["is_high"] & ~old["is_high"]).sum()),
        falling=int((old["is_high"] & ~new["is_high"]).sum()),
        new_top_reason=int(new["top_reason"].ne_missing(old["top_reason"]).sum()),
    )


def describe_shift(shift: Shift | None, wagons: str) -> str:
    """`wagons` says which they are, as in "live wagons"."""
    if shift is None:
        return "No wagon has been scored yet, so there is nothing to compare."
    sides = (shift.live, shift.challenger)
    rows = [
        (f"On {shift.wagons:,} {wagons}", *(side.model_id for side in sides)),
        ("Mean risk", *(_percent(side.mean_risk) for side in sides)),
        ("Alerts raised at", *(_percent(side.raise_at) for side in sides)),
        ("Wagons at or over it", *(f"{side.high:,}" for side in sides)),
    ]
    reasons = Counter(shift.live.top_reasons) + Counter(shift.challenger.top_reasons)
    for name, _ in reasons.most_common(_REASONS_SHOWN):
        rows.append((f"Top reason {name}", *(f"{side.top_reasons.get(name, 0):,}" for side in sides)))
    rising = counted(shift.rising, "wagon")
    return "\n".join(
        [
            *(row.lstrip() for row in align(rows)),
            f"Risks move by {shift.mean_move:.1f} points on average, and {shift.largest_move:.1f} at most.",
            f"{rising} would rise over the threshold and {shift.falling:,} fall under it.",
            f"The top reason changes for {counted(shift.new_top_reason, 'wagon')}.",
        ]
    )


def _percent(risk: float | None) -> str:
    return "-" if risk is None else f"{risk:.1%}"
