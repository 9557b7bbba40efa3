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
    """The likeliest line, for rows that the model did not learn from. Scant evidence leaves slope 1."""

    def loss(log_slope: float) -> float:
        line = level(np.exp(log_slope), log_odds, float(label.mean()))
        scores = line.slope * log_odds + line.intercept
        return float(np.logaddexp(0, np.where(label, -scores, scores)).sum() / repeats + log_slope**2)

    best = minimize_scalar(loss, bounds=_SLOPES, method="bounded", options={"xatol": 1e-3})
    return level(np.exp(best.x), log_odds, float(label.mean()))


def level(slope: float, log_odds: Floats, rate: float) -> Calibration:
    """The line of that slope whose mean risk is `rate`."""
    scores = (slope := round(float(slope), 4)) * log_odds
    reach = float(np.abs(scores).max()) + 40
    intercept = brentq(lambda b: to_risk(scores + b).mean() - rate, -reach, reach, xtol=1e-7)
    return Calibration(slope=slope, intercept=round(intercept, 5))
