"""Which part is at risk, and how soon. `rows` has some wagons' features."""

from collections.abc import Sequence

import numpy as np

from wagonwatch.core.alerts.reasons import Json, points_per_log_odds
from wagonwatch.core.alerts.wording import Facts, Wording
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.risk_model import RiskModel

# Further reasons of a part come without text, which would take most of the message's time and size.
_WORDED_REASONS = 3
# With less than this many times the next part's risk, the first is little better than a guess between them.
_STANDS_OUT_FROM = 2


def describe_parts(
    model: RiskModel, wording: Wording, rows: Floats, facts: Sequence[Facts]
) -> list[list[Json]]:
    """For each wagon, each component's risk and reasons, the highest risk first."""
    wagons: list[list[Json]] = [[] for _ in facts]
    if not model.parts:
        return wagons
    all_log_odds, contributions = model.explain_parts(rows)
    largest_first = np.argsort(-np.abs(contributions), kind="stable")
    by_part = (all_log_odds.tolist(), contributions.tolist(), largest_first.tolist())
    names = wording.names
    for (component, part), *by_wagon in zip(model.parts.items(), *by_part, strict=True):
        for parts, own, log_odds, shares, ranked in zip(wagons, facts, *by_wagon, strict=True):
            scale = points_per_log_odds(part.base_log_odds, log_odds)
            reasons = [
                {"feature": names[j], "contribution": shares[j], "points": shares[j] * scale}
                for j in ranked
                if shares[j]
            ]
            for j, reason in zip(ranked[:_WORDED_REASONS], reasons, strict=False):
                reason["text"] = wording.with_points(own.texts[j], reason["points"])
            parts.append(
                {
                    "component": component,
                    "risk": sigmoid(log_odds),
                    "log_odds": log_odds,
                    "base_log_odds": part.base_log_odds,
                    "fleet_risk": part.card.fleet_risk,
                    "reasons": reasons,
                }
            )
    for parts in wagons:
        parts.sort(key=lambda part: -part["log_odds"])
        first, *others = parts
        first["stands_out"] = not others or first["risk"] >= _STANDS_OUT_FROM * others[0]["risk"]
    return wagons


def describe_outlook(model: RiskModel, rows: Floats, risks: Sequence[float]) -> list[list[Json]]:
    """For each wagon, the risk at each horizon, given that at the label's."""
    return [
        [{"days": days, "risk": risk} for days, risk in zip(model.outlook_days, own, strict=True)]
        for own in model.outlook(rows, np.array(risks)).tolist()
    ]
