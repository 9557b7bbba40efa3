"""Stored EBM tables, against interpret itself."""

import json
from dataclasses import replace

import numpy as np
import pytest

from wagonwatch.core.model.ebm.model import Ebm
from wagonwatch.offline.training import ebm as learner
from wagonwatch.offline.training.learner import TrainingSet

SETTINGS = {
    "outer_bags": 2,
    "interactions": 4,
    "max_bins": 32,
    "max_interaction_bins": 8,
    "learning_rate": 0.1,
}


@pytest.fixture(scope="module")
def problem():
    """Two numbers, a category that skips a code and runs past 9, a constant, and a column with no value."""
    random = np.random.default_rng(0)
    rows = np.column_stack(
        [
            random.normal(size=(4000, 2)),
            random.choice([0, 1, 2, 4, 10], 4000),
            np.ones(4000),
            np.full(4000, np.nan),
        ]
    )
    score = np.sin(2 * rows[:, 0]) + rows[:, 0] * rows[:, 1] + rows[:, 1] * (rows[:, 2] == 10)
    rows[random.random(rows.shape) < 0.1] = np.nan
    label = score + random.logistic(size=4000) > 1
    return TrainingSet(list("abcde"), rows, label, [False, False, True, False, False], [0] * 5, 1)


@pytest.fixture(scope="module")
def theirs(problem):
    return learner.fit_interpret(problem, SETTINGS)


@pytest.fixture(scope="module")
def stored(theirs):
    return learner.to_tables(theirs).to_bytes()


@pytest.fixture(scope="module")
def rows(problem, theirs):
    """Training rows, and others with values on the cuts, just beside them, far out and never seen."""
    rows = np.tile(problem.columns, (2, 1))
    random = np.random.default_rng(1)
    for j in (0, 1):
        cuts = np.concatenate(theirs.bins_[j])
        rows[4000:, j] = random.choice([*cuts, *np.nextafter(cuts, -9), np.nan, -1e300, 1e300], 4000)
    rows[4000:, 2:] = random.choice([0, 3, 10, 11, 500, np.nan], (4000, 3))
    return rows


def test_stored_predictions_equal_interprets(theirs, stored, rows):
    ours = Ebm.from_bytes(stored)
    assert {(0, 1), (1, 2)} <= {term.columns for term in ours.terms}
    np.testing.assert_allclose(ours.log_odds(rows), theirs.decision_function(rows), rtol=0, atol=1e-9)


def test_a_pairs_term_is_shared_evenly(theirs, stored, rows):
    expected = np.zeros((len(rows), 6))
    expected[:, -1] = theirs.intercept_[0]
    for columns, term in zip(theirs.term_features_, theirs.eval_terms(rows).T, strict=True):
        expected[:, columns] += term[:, None] / len(columns)
    np.testing.assert_allclose(Ebm.from_bytes(stored).explain(rows), expected, rtol=0, atol=1e-9)


def test_the_drawn_tables_are_what_is_scored(stored, rows):
    for term in Ebm.from_bytes(stored).terms:
        drawn = term.at(*rows[-200:, term.columns].T)
        assert np.array_equal(
            drawn if drawn.ndim == 1 else drawn.diagonal(), Ebm(5, 0, [term]).log_odds(rows[-200:])
        )


def test_results_do_not_depend_on_the_batch(stored, rows):
    ours = Ebm.from_bytes(stored)
    for method in (ours.log_odds, ours.explain):
        parts = np.split(np.asfortranarray(rows), [0, 1, 2, 9, 500])
        assert np.array_equal(np.concatenate([*map(method, parts)]), method(rows))


def test_the_same_problem_gives_the_same_bytes(problem, stored):
    assert learner.fit(problem, SETTINGS) == {"ebm.json": stored}


def test_a_declared_direction_holds_for_every_row_pairs_included(problem):
    held = Ebm.from_bytes(learner.fit(replace(problem, directions=[1, 0, 0, 0, 0]), SETTINGS)["ebm.json"])
    rows = np.repeat(problem.columns[:50], 40, axis=0)
    rows[:, 0] = np.tile(np.linspace(-3, 3, 40), 50)
    rises = np.diff(held.log_odds(rows).reshape(50, 40))
    assert rises.min() > -1e-12
    assert rises.sum(axis=1).min() > 0.2


@pytest.mark.parametrize(
    "damage",
    [
        {"columns": [5]},
        {"columns": [-1]},
        {"columns": [0, 1]},
        {"scores": [0, 1]},
        {"cuts": [[2, 1]], "scores": [0] * 4},
        {"cuts": [[]], "scores": [0, None]},
    ],
)
def test_tables_that_do_not_fit_are_refused(stored, damage):
    document = json.loads(stored)
    document["terms"][0] |= damage
    with pytest.raises(ValueError, match="does not fit"):
        Ebm.from_bytes(json.dumps(document))


def test_another_format_or_width_is_refused(stored):
    with pytest.raises(ValueError, match="format 2"):
        Ebm.from_bytes(json.dumps(json.loads(stored) | {"format": 2}))
    with pytest.raises(ValueError, match="rows of 5 columns"):
        Ebm.from_bytes(stored).log_odds(np.zeros((1, 4)))
