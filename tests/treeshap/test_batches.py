"""The worker promises the same bytes however events are batched."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.treeshap.forests import Leaf, Split, assert_close, awkward_rows, model_text, train, training_data
from wagonwatch import TreeShap

ROWS = np.concatenate([training_data(150, seed=1)[0], awkward_rows(50, 6)])


@pytest.fixture(scope="module")
def booster():
    return train(40)


@pytest.fixture(scope="module")
def explainer(booster):
    return TreeShap(booster)


@pytest.mark.parametrize("method", ["explain", "log_odds"])
def test_every_batch_size_gives_the_same_bits(explainer, method):
    compute = getattr(explainer, method)
    whole = compute(ROWS).tobytes()
    for size in range(1, 70):
        assert b"".join(compute(ROWS[at : at + size]).tobytes() for at in range(0, 200, size)) == whole


@settings(max_examples=50)
@given(st.lists(st.integers(0, len(ROWS) - 1), max_size=100))
def test_position_and_neighbours_change_no_bit(explainer, chosen):
    assert explainer.explain(ROWS[chosen]).tobytes() == explainer.explain(ROWS)[chosen].tobytes()
    assert explainer.log_odds(ROWS[chosen]).tobytes() == explainer.log_odds(ROWS)[chosen].tobytes()


def test_threads_change_no_bit(explainer):
    expected = np.tile(explainer.explain(ROWS), (60, 1))
    for threads in (1, 2, 5):
        assert explainer.explain(np.tile(ROWS, (60, 1)), threads=threads).tobytes() == expected.tobytes()


def test_one_explainer_serves_several_threads(explainer):
    def both(seed):
        rows = np.random.default_rng(seed).permutation(ROWS)
        return explainer.explain(rows).tobytes(), explainer.log_odds(rows).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(both, range(100))) == [both(seed) for seed in range(100)]


ELSEWHERE = """
import sys, numpy as np
from wagonwatch import TreeShap
explainer, rows = TreeShap.from_text(open("model.txt").read()), np.load("rows.npy")
both = lambda rows: np.column_stack([explainer.explain(rows), explainer.log_odds(rows)])
for size in (1, 7, 13):
    parts = [both(rows[at : at + size]) for at in range(0, 200, size)]
    assert np.concatenate(parts).tobytes() == both(rows).tobytes()
assert "lightgbm" not in sys.modules
np.save("out.npy", both(rows))
"""


def test_the_plainest_processor_agrees_and_needs_no_lightgbm(booster, explainer, tmp_path):
    booster.save_model(tmp_path / "model.txt")
    np.save(tmp_path / "rows.npy", ROWS)
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, env=environment, check=True)
    expected = np.column_stack([explainer.explain(ROWS), explainer.log_odds(ROWS)])
    assert_close(np.load(tmp_path / "out.npy"), expected)


@pytest.mark.parametrize("features", range(5, 32))
def test_every_number_of_points_is_exact_in_every_layout(features):
    """Paths of 5 to 31 features need 3 to 15 points, and so every size of grid, in up to three walks."""
    random = np.random.default_rng(features)

    def split(feature, left, right):
        return Split(feature, random.normal(1.5), "nan", True, left, right)

    def leaf():
        return Leaf(random.normal(), int(random.integers(1, 50)))

    tree = leaf()
    for feature in [*range(features), *random.integers(features, size=6).tolist()]:
        tree = split(feature, tree, split(feature // 2, leaf(), leaf()) if feature % 3 else leaf())
    text = model_text([tree], features)
    rows = random.normal(size=(48, features))
    explainer = TreeShap.from_text(text)
    whole = explainer.explain(rows)
    expected = lightgbm.Booster(model_str=text).predict(rows, pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(whole, expected, rtol=0, atol=1e-10)
    for size in (1, 3):
        parts = [explainer.explain(rows[at : at + size]) for at in range(0, len(rows), size)]
        assert np.concatenate(parts).tobytes() == whole.tobytes()
