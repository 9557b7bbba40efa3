import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.treeshap.forests import PARAMS, assert_close, awkward_rows, log_odds_of, train, training_data
from wagonwatch import TreeShap

ROWS = training_data(40, seed=1)[0]
TEXT = train(2, num_leaves=12).model_to_string()


@pytest.fixture(scope="module")
def explainer():
    return TreeShap.from_text(TEXT)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.astype(np.float32),
        ROWS.astype(np.float16),
        ROWS.astype(">f8"),
        np.nan_to_num(ROWS).astype(np.int64),
        np.asfortranarray(ROWS),
        ROWS[::-2],
        np.repeat(ROWS, 2, axis=1)[:, ::2],
        np.broadcast_to(ROWS[0], (3, 6)),
        np.frombuffer(b"x" + ROWS.tobytes(), offset=1).reshape(-1, 6),
        ROWS.tolist(),
        pd.DataFrame(ROWS),
        ROWS[:0],
    ],
)
def test_any_layout_reads_the_same(explainer, rows):
    plain = np.array(rows, np.float64, order="C")
    assert explainer.explain(rows).shape == (len(plain), 7)
    assert explainer.explain(rows).tobytes() == explainer.explain(plain).tobytes()
    assert explainer.log_odds(rows).tobytes() == explainer.log_odds(plain).tobytes()


def test_masked_values_are_missing(explainer):
    masked = np.ma.array(np.nan_to_num(ROWS, nan=9.0), mask=np.isnan(ROWS))
    assert_close(explainer.explain(masked), explainer.explain(ROWS))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[0], r"pass \[row\]"),
        (ROWS[:, :5], r"shape \(rows, 6\), not \(40, 5\)"),
        (ROWS[None], "shape"),
        (ROWS.astype(complex), "real numbers"),
        (ROWS.astype(str), "real numbers"),
        ([[1.0] * 6, [1.0]], "6 numbers"),
        (None, "NoneType"),
        (pl.DataFrame(ROWS), "order of feature_names"),
    ],
)
def test_bad_rows_are_refused(explainer, rows, message):
    for compute in (explainer.explain, explainer.log_odds):
        with pytest.raises(ValueError, match=message):
            compute(rows)


@pytest.mark.parametrize("threads", [0, -1, 1.5, None])
def test_bad_thread_counts_are_refused(explainer, threads):
    with pytest.raises(ValueError, match="threads"):
        explainer.explain(ROWS, threads=threads)


def test_frames_are_read_by_the_names_and_categories_of_training():
    rows, failed = training_data()
    kinds = pd.Categorical(np.array(["tank", "flat", "hopper", "box"])[rows[:, 0].astype(int)])
    frame = pd.DataFrame({"wheel impact": rows[:, 2], "kind": kinds, "km": pd.array(rows[:, 3], "Float64")})
    model = lightgbm.LGBMClassifier(n_estimators=10, **PARAMS).fit(frame, failed)
    explainer = TreeShap(model)
    assert explainer.feature_names == ["wheel_impact", "kind", "km"]

    later = frame[:4].assign(kind=pd.Categorical(["hopper", "tank", "unseen", None]))
    assert_close(explainer.explain(later).sum(axis=1), log_odds_of(model.booster_, later))
    assert explainer.explain(later)[0, 1] > 0.1
    for wrong, message in [
        (later[["km", "kind", "wheel impact"]], "in order"),
        (later.rename(columns={"km": "miles"}), "in order"),
        (later.assign(kind=[0, 1, 2, 3]), "category columns"),
        (later.assign(km="far"), "Column 'km'"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainer.explain(wrong)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"linear_tree": True}, "linear trees"),
        ({"objective": "regression"}, "'regression'"),
        ({"objective": "cross_entropy_lambda"}, "binary probability"),
        ({"objective": "multiclass", "num_class": 2}, "binary probability"),
        ({"objective": lambda raw, data: (raw - data.get_label(), np.ones_like(raw))}, "'custom'"),
    ],
)
def test_models_without_an_exact_explanation_are_refused(params, message):
    booster = train(3, **params)
    with pytest.raises(ValueError, match=message):
        TreeShap(booster)


def test_other_things_than_models_are_refused():
    with pytest.raises(ValueError, match="fit"):
        TreeShap(lightgbm.LGBMClassifier())
    with pytest.raises(ValueError, match="from_text"):
        TreeShap(TEXT)
    with pytest.raises(ValueError, match="bytes"):
        TreeShap.from_text(TEXT.encode())


def test_text_saved_on_windows_reads_the_same(explainer):
    saved = TreeShap.from_text("\ufeff" + TEXT.replace("\n", "\r\n"))
    assert saved.feature_names == explainer.feature_names
    assert saved.explain(ROWS).tobytes() == explainer.explain(ROWS).tobytes()


def test_text_cut_short_is_refused():
    for length in range(0, TEXT.index("end of trees") + 12, 7):
        with pytest.raises(ValueError, match="not a sound LightGBM model"):
            TreeShap.from_text(TEXT[:length])


@pytest.mark.parametrize(
    ("key", "number"),
    [
        ("max_feature_idx", "6"),
        ("num_leaves", "0"),
        ("num_leaves", "99999999999"),
        ("split_feature", "6"),
        ("split_feature", "-1"),
        ("threshold", "nan"),
        ("decision_type", "12"),
        ("left_child", "0"),
        ("left_child", "11"),
        ("left_child", "-13"),
        ("left_child", "-12"),
        ("left_child", "10"),
        ("leaf_value", "inf"),
        ("leaf_count", "-1"),
        ("num_cat", "0"),
        ("cat_boundaries", "1"),
        ("cat_threshold", "4294967296"),
        ("tree_sizes", ""),
    ],
)
def test_an_impossible_number_is_refused(key, number):
    with pytest.raises(ValueError, match="not a sound LightGBM model"):
        TreeShap.from_text(re.sub(rf"(?m)^{key}=\S+", f"{key}={number}", TEXT, count=1))


TOKENS = [found.span() for found in re.finditer(r"[^\s=]+|\n", TEXT[: TEXT.index("end of trees")])]
DAMAGE = st.sampled_from(["", "x", "nan", "inf", "1e999", "0.5", "1 1", "\n", "9" * 30, str(-(2**63))])


@settings(max_examples=1000)
@given(st.sampled_from(TOKENS), DAMAGE | st.integers(-14, 14).map(str))
def test_damaged_text_is_refused_or_is_still_a_model(token, damage):
    try:
        explainer = TreeShap.from_text(TEXT[: token[0]] + damage + TEXT[token[1] :])
    except ValueError as error:
        refusal = str(error)
    else:
        rows = awkward_rows(33, 6)
        explained = explainer.explain(rows)
        error = np.abs(explained.sum(axis=1) - explainer.log_odds(rows)).max()
        assert error <= 1e-9 * max(1, np.abs(explained).max())
        return
    assert re.search("not a sound LightGBM model|binary probability|linear trees", refusal)


@pytest.mark.parametrize(
    ("worn", "sound", "positive"), [("failed", "ok", "ok"), ("worn", "good", "worn"), (True, False, True)]
)
def test_it_names_the_class_that_its_values_are_for(worn, sound, positive):
    wear = np.arange(100.0)[:, None]
    labels = np.where(wear[:, 0] >= 70, worn, sound)
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(wear, labels)
    explainer = TreeShap(model)
    assert explainer.positive_class == positive
    log_odds = explainer.explain(wear).sum(axis=1)
    assert ((log_odds > 0) == (labels == explainer.positive_class)).all()
    assert TreeShap(model.booster_).positive_class == 1
    assert TreeShap.from_text(model.booster_.model_to_string()).positive_class == 1
