"""How well the model does on time that it did not learn from, beside the simple rule."""

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection, Series, Table
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.calibration_bands import calibration_bands
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.offline.report import words
from wagonwatch.offline.report.study import Json, Study
from wagonwatch.offline.training import metrics
from wagonwatch.offline.training.rule import describe_rule, rule_ranking
from wagonwatch.offline.training.table import Labelled

_POINTS = 150
# A chart has room for finer calibration bands than a table.
_QUANTILES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
_BASES = {
    "later": "The model's training ended before this period, so it is judged itself.",
    "trial": "The model learnt from this period too, so these are the figures of its trial: the same recipe, "
    "fitted to nothing that overlaps the period.",
    "imported": "The model was trained elsewhere, and calibrated on this period. If it was trained on this "
    "period too, these figures flatter it.",
}
_MEANINGS = {
    "auc": "How often a wagon that fails ranks above one that does not. Chance gives 0.5.",
    "average_precision": "The share of flagged wagons that fail, averaged over thresholds.",
    "log_loss": "The penalty for being sure and wrong. Lower is better.",
    "brier": "The mean squared error of the risk. Lower is better.",
}


def measure(study: Study) -> Json:
    rows = study.tested
    model = study.tested_model
    risk = study.tested_risk
    found = rows.period.model_dump() | {"basis": study.basis, "model": _side(rows, risk, risk), "rule": None}
    found["alerts"] = metrics.at_threshold(rows.label, risk, model.card.thresholds.raise_at)
    rule = model.card.rule
    if rule:
        scores = (read(rule, model.fleet, rows.rows.values) for read in (rule_risk, rule_ranking))
        found["rule"] = {"feature": rule.feature, "direction": rule.direction} | _side(rows, *scores)
    found["rule_note"] = describe_rule(model.card)
    found["beside_training"] = _beside_training(study, found)
    return {"performance": found}


def _beside_training(study: Study, found: Json) -> str:
    """Why these are not the figures that `train` printed, if they are not."""
    card = study.model.card
    held_out = card.held_out
    if not held_out or "alerts" not in card.metrics or found["alerts"] == card.metrics["alerts"]:
        return ""
    return (
        f"`train` printed an AUC of {card.metrics['model']['auc']:.4f} and a precision of "
        f"{card.metrics['alerts']['precision']:.0%} on {held_out.rows:,} other snapshots, "
        f"taken from {held_out.start[:10]} to {held_out.end[:10]}."
    )


def _side(rows: Labelled, risk: Floats, ranking: Floats) -> Json:
    """The measures and curves of the model, or of the rule."""
    false_positive_rate, true_positive_rate, _ = roc_curve(rows.label, ranking)
    on_roc = _thin(false_positive_rate + true_positive_rate)
    precision, recall, _ = precision_recall_curve(rows.label, ranking)
    # scikit-learn lists recall falling, and ends with a point that no threshold gives.
    precision = precision[-2::-1]
    recall = recall[-2::-1]
    on_pr = _thin(recall, 0.01)
    return metrics.measure(rows.label, risk, ranking) | {
        "roc": {
            "false_positive_rate": false_positive_rate[on_roc].tolist(),
            "recall": true_positive_rate[on_roc].tolist(),
        },
        "precision_recall": {"recall": recall[on_pr].tolist(), "precision": precision[on_pr].tolist()},
        "calibration": _calibration(rows, risk),
    }


def _calibration(rows: Labelled, risk: Floats) -> Json:
    bands = calibration_bands(risk, _QUANTILES)
    sizes = np.array([band.sum() for band in bands])
    observed = np.array([rows.label[band].mean() for band in bands])
    # Wilson's 95% interval, with the snapshots that precede one failure counted as one.
    n = sizes / rows.repeats
    z = 1.96
    centre = observed + z**2 / (2 * n)
    reach = z * np.sqrt(observed * (1 - observed) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return {
        "rows": sizes.tolist(),
        "predicted": [float(risk[band].mean()) for band in bands],
        "observed": observed.tolist(),
        "low": ((centre - reach) / scale).tolist(),
        "high": ((centre + reach) / scale).tolist(),
    }


def _thin(rising: Floats, start: float = 0) -> list[int]:
    """The indices of a few evenly spaced points, which are enough to draw a curve."""
    return [int(n) for n in np.unique(rising.searchsorted(np.linspace(start, rising[-1], _POINTS)))]


def section(report: Json) -> PageSection:
    found = report["performance"]
    sides = {name: found[key] for key, name in (("model", "model"), ("rule", "simple rule")) if found[key]}
    rate = found["model"]["failure_rate"]
    roc = charts.lines(
        [
            *(Series(n, s["roc"]["false_positive_rate"], s["roc"]["recall"]) for n, s in sides.items()),
            Series("chance", [0, 1], [0, 1], "guide"),
        ],
        x_title="Sound wagons flagged",
        y_title="Failing wagons flagged",
        percent_x=True,
        percent_y=True,
    )
    curves = {name: side["precision_recall"] for name, side in sides.items()}
    precision = charts.lines(
        [
            *(Series(name, curve["recall"], curve["precision"]) for name, curve in curves.items()),
            Series("chance", [0, 1], [rate, rate], "guide"),
        ],
        x_title="Failing wagons flagged (recall)",
        y_title="Flagged wagons that fail (precision)",
        percent_x=True,
        percent_y=True,
    )
    bands = {name: side["calibration"] for name, side in sides.items()}
    calibration = charts.calibration(
        [
            Series(name, b["predicted"], b["observed"], low=b["low"], high=b["high"])
            for name, b in bands.items()
        ]
    )
    rows = [
        [words.capital(title), _MEANINGS[key], *(f"{side[key]:.4f}" for side in sides.values())]
        for key, title in metrics.TITLES.items()
    ]
    rows.append(
        [
            "Mean risk",
            f"It should be near the {rate:.2%} that failed.",
            *(f"{s['mean_risk']:.2%}" for s in sides.values()),
        ]
    )
    return PageSection(
        "Performance",
        [
            Chart("ROC curve", roc, "The nearer the top left corner, the better the ranking.", 2),
            Chart(
                "Precision and recall",
                precision,
                "Higher is better: fewer visits in vain for the same share of failures caught.",
                2,
            ),
            Chart(
                "Calibration",
                calibration,
                "On the dotted line, a risk of 20% means that 20% fail. Whiskers are 95% intervals.",
                2,
            ),
            Table(
                "Measures",
                ["Measure", "Meaning", *map(words.capital, sides)],
                rows,
                found["rule_note"],
                text_columns=2,
            ),
        ],
        f"Tested from {found['start'][:10]} to {found['end'][:10]}, on {found['rows']:,} snapshots and "
        f"{found['failures']:,} failures. {_BASES[found['basis']]} {found['beside_training']}",
    )
