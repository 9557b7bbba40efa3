"""The risk of a reading that training never saw.

Trees are flat beyond their last split, and need not rise on the way there. So the worst of readings can score
lower than a milder one, although the wagon is at least as badly off.
"""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import logit
from wagonwatch.core.model.risk_model import RiskModel

_STEPS = np.linspace(0, 1, 24)
_ROUNDS = 2


def highest_log_odds(
    model: RiskModel, rows: Floats, believed: Floats, unfamiliar: NDArray[np.bool_]
) -> Floats:
    """Each row's log-odds or, if those raise no alert, the highest found for milder readings.

    Each `unfamiliar` feature in turn is tried between its value, its `believed` one and the fleet's usual.
    """
    coding = model.coding
    ends = np.stack([rows, believed, np.broadcast_to(coding.typical, rows.shape)])
    lowest = np.clip(np.fmin.reduce(ends), coding.low, coding.high)
    highest = np.clip(np.fmax.reduce(ends), coding.low, coding.high)
    riskiest = rows.copy()
    log_odds = model.log_odds(riskiest)
    raise_at = logit(model.card.thresholds.raise_at)
    for j in np.tile(np.flatnonzero(unfamiliar.any(axis=0)), _ROUNDS):
        quiet = np.flatnonzero(unfamiliar[:, j] & (log_odds < raise_at) & (lowest[:, j] < highest[:, j]))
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
