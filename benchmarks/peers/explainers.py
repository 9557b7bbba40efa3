"""Check and time TreeSHAP implementations. `benchmarks/kernel.py` runs this in each environment.

Each line of input is a JSON list: a name, a model file and batch sizes. Each line of output answers one, with
the largest error and, for each batch size, samples of the seconds that a row takes.

Wagonwatch is timed by the same code as its peers. Loading a model, and converting rows and results from and
to arrays, are not timed.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

SAMPLES = 7
SAMPLE_SECONDS = 0.05  # Quick calls are repeated for this long, on different rows.
CASE_SECONDS = 2.0  # Slow calls get fewer samples, two at least, and their warm-up counts as one.
CHECKED_ROWS = 32


@dataclass
class Explainer:
    run: Callable[[Any], Any]
    prepare: Callable[[Any], Any] = lambda rows: rows
    read: Callable[[Any], Any] = lambda result: result
    tolerance: float = 1e-9
    expected: Callable[[Any], Any] | None = None  # By default, the contributions that LightGBM gives.
    leaves: int | None = None


def wagonwatch(model: Path, threads: int = 1) -> Explainer:
    from wagonwatch import TreeShap

    explainer = TreeShap.from_text(model.read_text())
    return Explainer(partial(explainer.explain, threads=threads), read=lambda result: result[:, :-1])


def log_odds(model: Path) -> Explainer:
    from wagonwatch import TreeShap

    return Explainer(TreeShap.from_text(model.read_text()).log_odds, expected=predict(model).run)


def predict(model: Path) -> Explainer:
    run = partial(lightgbm.Booster(model_file=model).predict, raw_score=True, num_threads=1)
    return Explainer(run, expected=run)


def pred_contrib(model: Path) -> Explainer:
    run = partial(lightgbm.Booster(model_file=model).predict, pred_contrib=True, num_threads=1)
    return Explainer(run, read=lambda result: result[:, :-1])


def shap(model: Path) -> Explainer:
    from shap import TreeExplainer

    return Explainer(
        partial(TreeExplainer(lightgbm.Booster(model_file=model)).shap_values, check_additivity=False)
    )


def shapiq(model: Path) -> Explainer:
    """Its quadrature kernel, without the slower `TreeExplainer` around it. It takes one row at a time."""
    from shapiq.tree import QuadratureTreeSHAP

    explain = QuadratureTreeSHAP(lightgbm.Booster(model_file=model), max_order=1, index="SV").explain
    return Explainer(
        lambda rows: [explain(row) for row in rows],
        read=lambda results: np.array([result.get_n_order_values(1) for result in results]),
    )


def woodelf(model: Path) -> Explainer:
    import pandas as pd
    from woodelf import WoodelfExplainer
    from woodelf.core.trees.parse_models import load_decision_tree_ensemble_model

    booster = lightgbm.Booster(model_file=model)
    explainer = WoodelfExplainer(load_decision_tree_ensemble_model(booster, booster.feature_name()))
    return Explainer(
        partial(explainer.shap_values, verbose=False),
        prepare=partial(pd.DataFrame, columns=booster.feature_name()),
        tolerance=1e-4,  # It sums in float32.
    )


def fasttreeshap(model: Path, algorithm: str) -> Explainer:
    """Its own kernel. Each call to `v2` first fills a table, and falls back on `v1` if that is too large."""
    from fasttreeshap import TreeExplainer

    explainer = TreeExplainer(
        lightgbm.Booster(model_file=model), algorithm=algorithm, n_jobs=1, shortcut=False
    )
    return Explainer(partial(explainer.shap_values, check_additivity=False))


def xgboost(model: Path) -> Explainer:
    """On a model of its own, grown to the same size on the same rows, so only its sums can be checked."""
    import xgboost as xgb

    data, own = np.load(model.with_name("data.npz")), model.with_name(f"xgboost-{xgb.__version__}.ubj")
    trees, leaves, categorical = data["sizes"].tolist()
    kinds = ["c"] * categorical + ["q"] * (data["rows"].shape[1] - categorical)
    matrix = partial(xgb.DMatrix, feature_types=kinds, enable_categorical=True, nthread=1)
    if not own.exists():
        params = {"objective": "binary:logistic", "grow_policy": "lossguide", "max_depth": 0, "eta": 0.05}
        params |= {"max_leaves": leaves, "min_child_weight": 0.5, "max_bin": 63, "nthread": 1}
        xgb.train(params, matrix(data["train"], data["failed"]), trees).save_model(own)
    booster = xgb.Booster({"nthread": 1}, model_file=own)
    return Explainer(
        partial(booster.predict, pred_contribs=True, validate_features=False),
        prepare=matrix,
        read=lambda result: result.sum(axis=1),
        tolerance=1e-3,  # It works in float32.
        expected=lambda rows: booster.predict(matrix(rows), output_margin=True),
        leaves=sum(tree.count("leaf=") for tree in booster.get_dump()),
    )


def xgboost_twin(model: Path) -> Explainer:
    """XGBoost's explainer on the very trees of a LightGBM model that has no categorical split."""
    import xgboost as xgb

    source = lightgbm.Booster(model_file=model).dump_model()
    blank = xgb.DMatrix(np.zeros((2, source["max_feature_idx"] + 1)), [0, 1])
    settings = {"objective": "binary:logistic", "base_score": 0.5}
    twin = json.loads(xgb.train(settings, blank, len(source["tree_info"])).save_raw("json"))
    for tree, given in zip(
        twin["learner"]["gradient_booster"]["model"]["trees"], source["tree_info"], strict=True
    ):
        nodes, rows = [(given["tree_structure"], 2**31 - 1)], []
        for number, (node, parent) in enumerate(nodes):
            if "leaf_value" in node:
                rows.append((-1, -1, parent, 0, node["leaf_value"], 0, node["leaf_count"]))
                continue
            # LightGBM goes left at the threshold, XGBoost only below it.
            below = float(np.nextafter(np.float32(min(node["threshold"], 1e38)), np.float32(np.inf)))
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
            split = (node["split_feature"], below, int(missing_left), node["internal_count"])
            rows.append((len(nodes), len(nodes) + 1, parent, *split))
            nodes += [(node["left_child"], number), (node["right_child"], number)]
        names = "left_children right_children parents split_indices split_conditions default_left sum_hessian"
        tree |= dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))
        tree |= {name: [0.0] * len(rows) for name in ("base_weights", "loss_changes")}
        tree |= {"split_type": [0] * len(rows), "sum_hessian": list(map(float, tree["sum_hessian"]))}
        tree["split_conditions"] = list(map(float, tree["split_conditions"]))
        tree["tree_param"]["num_nodes"] = str(len(rows))
    booster = xgb.Booster({"nthread": 1}, model_file=bytearray(json.dumps(twin).encode()))
    return Explainer(
        partial(booster.predict, pred_contribs=True, validate_features=False),
        prepare=partial(xgb.DMatrix, nthread=1),
        read=lambda result: result[:, :-1],
    )


LOADERS: dict[str, Callable[[Path], Explainer]] = {
    "wagonwatch": wagonwatch,
    "two threads": partial(wagonwatch, threads=2),
    "log_odds": log_odds,
    "predict": predict,
    "pred_contrib": pred_contrib,
    "shap": shap,
    "shapiq": shapiq,
    "Woodelf": woodelf,
    "FastTreeSHAP v1": partial(fasttreeshap, algorithm="v1"),
    "FastTreeSHAP v2": partial(fasttreeshap, algorithm="v2"),
    "XGBoost": xgboost,
}


def measure(explainer: Explainer, rows: Any, size: int, expected: Any) -> tuple[float, list[float]]:
    """Check the first batch, which also warms up, then time it and others."""
    batches = [explainer.prepare(rows[at : at + size]) for at in range(0, len(rows) - size + 1, size)[:64]]
    checked = min(size, len(expected))
    began = time.perf_counter()
    result = explainer.run(batches[0])
    first = time.perf_counter() - began
    error = float(np.abs(explainer.read(result)[:checked] - expected[:checked]).max())
    if not error <= explainer.tolerance:
        sys.exit(f"Results differ by {error:.1e} on a batch of {size}, so nothing was timed.")
    samples, calls = [first / size] if first > CASE_SECONDS / 2 else [], 0
    while len(samples) < min(SAMPLES, max(2, int(CASE_SECONDS / first))):
        began, before = time.perf_counter(), calls
        while (spent := time.perf_counter() - began) < SAMPLE_SECONDS:
            calls += 1
            explainer.run(batches[calls % len(batches)])
        samples.append(spent / ((calls - before) * size))
    return error, samples


def answer(name: str, model_file: str, sizes: list[int]) -> dict[str, Any]:
    model = Path(model_file)
    rows, explainer = np.load(model.with_name("data.npz"))["rows"], LOADERS[name](model)
    if explainer.expected:
        expected = explainer.expected(rows[:CHECKED_ROWS])
    else:
        oracle = pred_contrib(model)
        expected = oracle.read(oracle.run(rows[:CHECKED_ROWS]))
    if name != "Woodelf":  # It keeps nothing from one call to the next, and a call takes seconds.
        explainer.run(explainer.prepare(rows[:1]))
    errors, samples = zip(*(measure(explainer, rows, size, expected) for size in sizes), strict=True)
    return {"error": max(errors), "samples": samples, "leaves": explainer.leaves}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            result = answer(*json.loads(line))
        print(json.dumps(result), flush=True)
