"""Fitting the line in log-odds that turns a model's scores into probabilities."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import Calibration
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.offline.training.outcomes import Flags

# A slope of zero would erase every reason, and a negative one reverse them.
_SLOPES = np.log([0.02, 10])


def fit_line(log_odds: Floats, label: Flags, repeats: float = 1) -> Calibration:
    """Fit by maximum likelihood, on rows that the model did not learn from.

    A penalty keeps the slope near 1 when there are few failures.
    """

    def loss(log_slope: float) -> float:
        line = line_with_mean(np.exp(log_slope), log_odds, float(label.mean()))
        scores = line.slope * log_odds + line.intercept
        return float(np.logaddexp(0, np.where(label, -scores, scores)).sum() / repeats + log_slope**2)

    best = minimize_scalar(loss, bounds=_SLOPES, method="bounded", options={"xatol": 1e-3})
    return line_with_mean(np.exp(best.x), log_odds, float(label.mean()))


def line_with_mean(slope: float, log_odds: Floats, rate: float) -> Calibration:
    """The line of that slope whose mean risk is `rate`."""
    slope = round(float(slope), 4)
    scores = slope * log_odds
    # An intercept this far out makes every risk 0 or 1, so the root lies within it.
    reach = float(np.abs(scores).max()) + 40
    intercept = brentq(lambda b: to_risk(scores + b).mean() - rate, -reach, reach, xtol=1e-7)
    return Calibration(slope=slope, intercept=round(intercept, 5))
