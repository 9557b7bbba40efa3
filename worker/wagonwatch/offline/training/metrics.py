"""How well risks rank wagons, and how far they can be taken at their word."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.training.outcomes import Flags

TITLES = {"auc": "AUC", "average_precision": "average precision", "log_loss": "log loss", "brier": "Brier"}
_HIGHER_IS_BETTER = ("auc", "average_precision")
# Alerts come from the top of the ranking, so the bands narrow towards it.
_BANDS = (0.5, 0.8, 0.95, 0.99)


def measure(label: Flags, risk: Floats, ranking: Floats | None = None) -> dict[str, Any]:
    """`ranking` orders the rows more finely than `risk`, if given."""
    ranking = risk if ranking is None else ranking
    band = np.unique(np.quantile(risk, _BANDS, method="lower")).searchsorted(risk)
    bands = [band == b for b in np.unique(band)]
    return {
        "auc": _rounded(roc_auc_score(label, ranking)),
        "average_precision": _rounded(average_precision_score(label, ranking)),
        "log_loss": _rounded(log_loss(label, risk)),
        "brier": _rounded(brier_score_loss(label, risk)),
        "mean_risk": _rounded(risk.mean()),
        "failure_rate": _rounded(label.mean()),
        "calibration": [
            {
                "rows": int(b.sum()),
                "predicted": _rounded(risk[b].mean()),
                "observed": _rounded(label[b].mean()),
            }
            for b in bands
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
    return [key for key in TITLES if (rule[key] - model[key]) * (1 if key in _HIGHER_IS_BETTER else -1) >= 0]


def _rounded(number: Any) -> float:
    return round(float(number), 6)
