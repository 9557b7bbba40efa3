"""InterpretML's Explainable Boosting Machine as a learner."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from interpret.glassbox import ExplainableBoostingClassifier

from wagonwatch.adapters.model_folder import TABLES
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.ebm.model import Ebm, Term
from wagonwatch.offline.training.learner import Hyperparameters, TrainingSet
from wagonwatch.offline.training.outcomes import Flags
from wagonwatch.offline.training.split import Fold

# interpret's own defaults take 14 bags of far smaller steps over 1,024 bins, and three pairs a feature.
_USUAL: Hyperparameters = {
    "outer_bags": 5,
    "interactions": 10,
    "max_bins": 64,
    "max_interaction_bins": 16,
    "learning_rate": 0.04,
    "smoothing_rounds": 50,
    "interaction_smoothing_rounds": 20,
    "early_stopping_rounds": 20,
    "max_rounds": 2000,
}
_QUICK: Hyperparameters = _USUAL | {
    "outer_bags": 2,
    "learning_rate": 0.08,
    "smoothing_rounds": 20,
    "early_stopping_rounds": 10,
}
# For early stopping, the rows are cut into blocks, and each bag holds out one block in five.
_BLOCKS = 25
_HELD_OUT_EVERY = 5


def tune(
    problem: TrainingSet, folds: Sequence[Fold], *, quick: bool, known: Hyperparameters | None
) -> tuple[Hyperparameters, Floats]:
    """There is no search. The folds only give out-of-sample scores, for calibration."""
    settings = known or (_QUICK if quick else _USUAL)
    log_odds = np.full(len(problem.label), np.nan)
    for fold in folds:
        fitted = fit_interpret(problem, settings | {"outer_bags": 2}, fold.train)
        log_odds[fold.test] = to_tables(fitted).log_odds(problem.columns[fold.test])
    return settings, log_odds


def fit(problem: TrainingSet, settings: Hyperparameters) -> dict[str, bytes]:
    return {TABLES: to_tables(fit_interpret(problem, settings)).to_bytes()}


def fit_interpret(problem: TrainingSet, settings: Hyperparameters, among: Flags | None = None) -> Any:
    which = slice(None) if among is None else among
    columns = problem.columns[which]
    label = problem.label[which]
    directions = problem.directions
    # interpret applies no monotone constraint to a pair's term, so a constrained feature joins no pair.
    barred = [(j, k) for j, k in combinations(range(len(directions)), 2) if directions[j] or directions[k]]
    model = ExplainableBoostingClassifier(
        feature_types=["nominal" if category else "continuous" for category in problem.categorical],
        monotone_constraints=directions if any(directions) else None,
        exclude=barred or None,
        min_samples_leaf=int(np.clip(len(label) // 50, 2, max(5 * problem.repeats, 20))),
        reg_lambda=round(5 * problem.repeats, 1),
        cat_smooth=round(10 * problem.repeats, 1),
        n_jobs=1,
        random_state=0,
        **settings,
    )
    with warnings.catch_warnings():
        # They concern interpret's own plots, columns with no value, and options set here on purpose.
        warnings.simplefilter("ignore")
        return model.fit(columns, label.astype(int), bags=_bags(label, settings["outer_bags"]))


def to_tables(model: Any) -> Ebm:
    """A fitted binary classifier's terms. Its categories must be whole-number codes."""
    terms = []
    for columns, scores in zip(model.term_features_, model.term_scores_, strict=True):
        cuts: list[Floats] = []
        for axis, column in enumerate(columns):
            levels = model.bins_[column]
            # A feature has finer bins for its own term than for a pair's, unless one set serves both.
            bins = levels[min(len(levels), len(columns)) - 1]
            # interpret's first bin is for a missing value, and its last for one that it does not know.
            if isinstance(bins, dict):
                bin_of_code = {int(float(code)): index for code, index in bins.items()}
                order = [bin_of_code.get(code, -1) for code in range(max(bin_of_code, default=-1) + 2)]
                cuts.append(np.arange(0.5, len(order) - 1, dtype=float))
            else:
                order = list(range(1, len(bins) + 2))
                cuts.append(np.array(bins, float))
            scores = scores.take([0, *order], axis)
        terms.append(Term(tuple(map(int, columns)), tuple(cuts), scores).compact())
    return Ebm(len(model.bins_), float(model.intercept_[0]), terms)


def _bags(label: Flags, count: int) -> Any:
    """For each bag, 1 for the rows that it learns from and -1 for those that tell it when to stop.

    Neighbouring rows are of one wagon and much alike. Drawn one by one, they would make it stop too late.
    So they go in long blocks, each ending with a run of failing rows, and every bag has some on both sides.
    """
    ends = label & ~np.append(label[1:], False)
    runs = int(ends.sum())
    block = np.minimum(ends.cumsum() - ends, runs - 1) * min(_BLOCKS, runs) // runs
    groups = min(_HELD_OUT_EVERY, runs)
    held_out = block[:, None] % groups == np.arange(count) % groups
    return np.where(held_out & (groups > 1), -1, 1).astype(np.int8)
