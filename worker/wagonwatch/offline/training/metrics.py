"""How well risks rank wagons, and how well they are calibrated."""

from typing import Any

from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.calibration_bands import calibration_bands
from wagonwatch.offline.training.outcomes import Flags

TITLES = {"auc": "AUC", "average_precision": "average precision", "log_loss": "log loss", "brier": "Brier"}
_HIGHER_IS_BETTER = ("auc", "average_precision")


def measure(label: Flags, risk: Floats, ranking: Floats | None = None) -> dict[str, Any]:
    """`ranking` orders the rows more finely than `risk`, if given."""
    ranking = risk if ranking is None else ranking
    return {
        "auc": _rounded(roc_auc_score(label, ranking)),
        "average_precision": _rounded(average_precision_score(label, ranking)),
        "log_loss": _rounded(log_loss(label, risk)),
        "brier": _rounded(brier_score_loss(label, risk)),
        "mean_risk": _rounded(risk.mean()),
        "failure_rate": _rounded(label.mean()),
        "calibration": [
            {
                "rows": int(band.sum()),
                "predicted": _rounded(risk[band].mean()),
                "observed": _rounded(label[band].mean()),
            }
            for band in calibration_bands(risk)
        ],
    }


def at_threshold(label: Flags, risk: Floats, threshold: float) -> dict[str, float]:
    flagged = risk >= threshold
    caught = int((flagged & label).sum())
    return {
        "threshold": threshold,
        "flagged": _rounded(flagged.mean()),
        "precision": _rounded(caught / max(flagged.sum(), 1)),
        "recall": _rounded(caught / label.sum()),
    }


def rule_leads(model: dict[str, Any], rule: dict[str, Any]) -> list[str]:
    """The measures on which the model fails to beat the rule."""
    leads = []
    for key in TITLES:
        rule_ahead = rule[key] >= model[key] if key in _HIGHER_IS_BETTER else rule[key] <= model[key]
        if rule_ahead:
            leads.append(key)
    return leads


def _rounded(number: Any) -> float:
    return round(float(number), 6)
