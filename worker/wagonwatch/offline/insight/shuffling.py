"""What a model loses, and which features act together, when values are swapped between rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.insight.dependence import Predict, predict_with


def permutation_importance(
    log_odds: Predict, rows: Floats, label: NDArray[np.bool_], repeats: int = 3
) -> Floats:
    """The rise in log loss when one column is shuffled: a row for each column, and a column for each try."""
    signs = np.where(label, -1, 1)
    random = np.random.default_rng(0)

    def loss(scores: Floats) -> float:
        return float(np.logaddexp(0, signs * scores).mean())

    orders = [random.permutation(len(rows)) for _ in range(repeats)]
    losses = [
        [loss(predict_with(log_odds, rows, [j], [column[order]])) for order in orders]
        for j, column in enumerate(rows.T)
    ]
    return np.asarray(np.array(losses) - loss(log_odds(rows)))


class Interaction(NamedTuple):
    first: int
    second: int
    strength: float


def interactions(predict: Predict, rows: Floats, columns: Sequence[int]) -> list[Interaction]:
    """Pairs of `columns` and their strength, strongest first. Pairs that merely add up are left out.

    Each row takes another's value of one feature, of the other, and of both. The strength is half the root
    mean square of what the single swaps leave unexplained of the double one. For independent features that
    is the standard deviation of their joint terms (Liu and Owen's superset importance).
    """
    donors = rows[np.random.default_rng(0).permutation(len(rows))].T
    plain = predict(rows)
    single = {j: predict_with(predict, rows, [j], [donors[j]]) for j in columns}
    found = []
    for j, k in combinations(columns, 2):
        mixed = predict_with(predict, rows, [j, k], [donors[j], donors[k]]) - single[j] - single[k] + plain
        strength = float(np.sqrt(np.mean(mixed**2))) / 2
        if strength > 1e-9:
            found.append(Interaction(j, k, strength))
    return sorted(found, key=lambda pair: -pair.strength)
