"""Fitting the line in log-odds that turns a model's scores into probabilities."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import Calibration
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.offline.training.outcomes import Flags

# A slope of zero would erase every reason, and a negative one reverse them.
_SLOPES = np.log([0.02, 10])


def fit_line(
    log_odds: Floats, label: Flags, repeats: float = 1, weights: Floats | None = None
) -> Calibration:
    """Fit by maximum likelihood, on rows that the model did not learn from.

    A penalty keeps the slope near 1 when there are few failures.
    """
    rate = float(np.average(label, weights=weights))

    def loss(log_slope: float) -> float:
        line = line_with_mean(np.exp(log_slope), log_odds, rate, weights)
        scores = line.slope * log_odds + line.intercept
        losses = np.logaddexp(0, np.where(label, -scores, scores))
        total = losses.sum() if weights is None else (losses * weights).sum()
        return float(total / repeats + log_slope**2)

    best = minimize_scalar(loss, bounds=_SLOPES, method="bounded", options={"xatol": 1e-3})
    return line_with_mean(np.exp(best.x), log_odds, rate, weights)


def line_with_mean(slope: float, log_odds: Floats, rate: float, weights: Floats | None = None) -> Calibration:
    """The line of that slope whose mean risk is `rate`."""
    slope = round(float(slope), 4)
    scores = slope * log_odds
    # An intercept this far out makes every risk 0 or 1, so the root lies within it.
    reach = float(np.abs(scores).max()) + 40
    intercept = brentq(
        lambda b: np.average(to_risk(scores + b), weights=weights) - rate, -reach, reach, xtol=1e-7
    )
    return Calibration(slope=slope, intercept=round(intercept, 5))
