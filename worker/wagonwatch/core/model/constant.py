"""The scorer of a model that has only rules."""

import numpy as np

from wagonwatch.core.events.batch import Floats


class Constant:
    """Every wagon has log-odds of 0, which the card's calibration moves to the model's one risk."""

    base_value = 0.0

    def log_odds(self, columns: Floats, /) -> Floats:
        return np.zeros(len(columns))

    def explain(self, columns: Floats, /) -> Floats:
        return np.zeros((len(columns), columns.shape[1] + 1))
