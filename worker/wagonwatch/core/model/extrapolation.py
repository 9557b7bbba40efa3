"""How high the risk may be, given a reading that training never saw.

Trees are flat beyond their last split, and need not rise on the way there. So the worst of readings can score
no higher than a milder one, or lower. These estimates only ask for a check, and are never given as a risk.
"""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import logit
from wagonwatch.core.model.risk_model import RiskModel

Flags = NDArray[np.bool_]

_STEPS = np.linspace(0, 1, 24)
_ROUNDS = 2
# A smaller rise in log-odds, from the usual reading to the most extreme in training, is noise.
_LEAST_RISE = 0.1


def highest_log_odds(model: RiskModel, rows: Floats, believed: Floats, unfamiliar: Flags) -> Floats:
    """`rows` take every reading as true, and `believed` leave out the lone ones."""
    further = _rise_beyond_training(model, rows, believed, unfamiliar)
    enough = logit(model.card.thresholds.raise_at) - further
    return _highest_on_the_way(model, rows, believed, unfamiliar, enough) + further


def _rise_beyond_training(model: RiskModel, rows: Floats, believed: Floats, unfamiliar: Flags) -> Floats:
    """The further log-odds, if they go on rising as they do from the usual values to training's edge."""
    coding = model.coding
    moved = unfamiliar & ~np.isnan(rows)
    is_lone = (rows != believed) & ~np.isnan(believed)
    edges = np.where(rows > np.where(is_lone, believed, coding.typical), coding.high, coding.low)
    at_edge = model.log_odds(np.where(moved, edges, rows))
    rise = at_edge - model.log_odds(np.where(moved, coding.typical, rows))
    spans = edges - coding.typical
    overshoots = np.divide(rows - edges, spans, out=np.zeros(rows.shape), where=moved & (np.abs(spans) > 0))
    return np.where(rise >= _LEAST_RISE, rise * overshoots.max(axis=1, initial=0), 0)


def _highest_on_the_way(
    model: RiskModel, rows: Floats, believed: Floats, unfamiliar: Flags, enough: Floats
) -> Floats:
    """Each row's log-odds or, while those are under `enough`, the highest found for milder readings.

    Each `unfamiliar` feature in turn is tried between its value, its `believed` one and the fleet's usual.
    """
    coding = model.coding
    ends = np.stack([rows, believed, np.broadcast_to(coding.typical, rows.shape)])
    lowest = np.clip(np.fmin.reduce(ends), coding.low, coding.high)
    highest = np.clip(np.fmax.reduce(ends), coding.low, coding.high)
    riskiest = rows.copy()
    log_odds = model.log_odds(riskiest)
    for j in np.tile(np.flatnonzero(unfamiliar.any(axis=0)), _ROUNDS):
        quiet = np.flatnonzero(unfamiliar[:, j] & (log_odds < enough) & (lowest[:, j] < highest[:, j]))
        if not len(quiet):
            continue
        values = lowest[quiet, j, None] + _STEPS * (highest - lowest)[quiet, j, None]
        trials = np.repeat(riskiest[quiet], len(_STEPS), axis=0)
        trials[:, j] = values.ravel()
        found = model.log_odds(trials).reshape(values.shape)
        best = (np.arange(len(quiet)), found.argmax(axis=1))
        is_higher = found[best] > log_odds[quiet]
        riskiest[quiet[is_higher], j] = values[best][is_higher]
        log_odds[quiet[is_higher]] = found[best][is_higher]
    return log_odds
