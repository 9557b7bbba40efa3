"""A shallow tree that imitates the model, and how faithfully it does."""

import numpy as np
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection
from wagonwatch.adapters.charts.theme import number
from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.report.study import Json, Study

DEPTH = 3
_ROWS = 30_000
_NAMED_CATEGORIES = 4
# A category's mean risk is smoothed, as if it had this many more rows at the fleet's.
_PRIOR_ROWS = 20


def measure(study: Study) -> Json:
    values = study.rows(_ROWS)
    risk = study.model.risk(values)
    columns = values.copy()
    # Fidelity is measured on other wagons, since one wagon's snapshots are much alike.
    _, wagon = np.unique(study.sample.rows.wagon[:_ROWS], return_inverse=True)
    groups = wagon if wagon.max() >= 2 else np.arange(len(wagon))
    checked = groups % 3 == 2
    for j in np.flatnonzero(study.categorical):
        # Each category becomes its mean risk, so that one threshold finds the best split into two sets.
        _, which = np.unique(values[:, j], return_inverse=True)
        sums = np.bincount(which, risk * ~checked)
        counts = np.bincount(which, ~checked)
        columns[:, j] = ((sums + _PRIOR_ROWS * risk[~checked].mean()) / (counts + _PRIOR_ROWS))[which]
    columns = np.clip(columns, -1e30, 1e30).astype(np.float32)
    fitted = DecisionTreeRegressor(max_depth=DEPTH, min_samples_leaf=0.005, random_state=0)
    fitted.fit(columns[~checked], risk[~checked])
    tree = fitted.tree_
    reaches = fitted.decision_path(columns).toarray().astype(bool)

    def node(at: int, label: str, condition: str) -> Json:
        j = int(tree.feature[at])
        sides = [int(tree.children_left[at]), int(tree.children_right[at])]
        children = [
            node(
                side,
                study.labels[j],
                _condition(study, j, values[reaches[:, side], j], word, tree.threshold[at]),
            )
            for side, word in zip(sides, ("up to", "over"), strict=True)
            if side >= 0
        ]
        found = {
            "label": label,
            "condition": condition,
            "risk": float(tree.value[at, 0, 0]),
            "share": float(reaches[:, at].mean()),
        }
        return found | {"feature": study.names[j] if children else None, "children": children}

    fidelity = float(r2_score(risk[checked], fitted.predict(columns[checked])))
    return {"surrogate": {"depth": DEPTH, "fidelity": fidelity, "tree": node(0, "", "all wagons")}}


def _condition(study: Study, j: int, values: Floats, word: str, threshold: float) -> str:
    if study.categorical[j]:
        keys, counts = np.unique(values, return_counts=True)
        texts = study.json_values(j, keys[np.argsort(-counts, kind="stable")])
        named = ", ".join(texts[:_NAMED_CATEGORIES])
        unnamed = len(texts) - _NAMED_CATEGORIES
        return f"{named} and {unnamed} more" if unnamed > 0 else named
    missing = np.isnan(values)
    if missing.all() or not np.isfinite(threshold):
        return "missing" if missing.all() else "known"
    feature = study.model.fleet.features[study.names[j]]
    whole = (values[~missing] % 1 == 0).all()
    limit = f"{number(np.floor(threshold) if whole else threshold)} {feature.unit or ''}".strip()
    return f"{word} {limit}{', or missing' if missing.any() else ''}"


def section(report: Json) -> PageSection:
    found = report["surrogate"]
    chart = Chart(
        f"Up to three questions explain {max(found['fidelity'], 0):.0%} of the variation in the model's risk",
        charts.tree(found["tree"], found["tree"]["risk"]),
        "Follow the branches from the left to the model's mean risk for such wagons. Fidelity is R², "
        "measured on wagons that the tree was not fitted to.",
        6,
        "The tree misses most of what the model does. Read it as a sketch."
        if found["fidelity"] < 0.5
        else "",
    )
    return PageSection("Surrogate tree", [chart])
