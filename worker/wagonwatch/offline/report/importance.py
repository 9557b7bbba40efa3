"""Which features matter: global SHAP and permutation importance."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection
from wagonwatch.offline.insight.shuffling import permutation_importance
from wagonwatch.offline.report import words
from wagonwatch.offline.report.study import Json, Study

_DOTS = 600
_SHOWN = 12


def measure(study: Study) -> Json:
    tested = study.draw(study.tested)
    names = study.names
    rows = study.rows(_DOTS)
    losses = permutation_importance(study.tested_model.log_odds, tested.rows.values, tested.label)
    order = np.argsort(-losses.mean(axis=1), kind="stable")
    sample = {
        name: {
            "values": study.json_values(j, rows[:, j]),
            "shap": study.contributions[:_DOTS, j].round(5).tolist(),
        }
        for j, name in enumerate(names)
    }
    return {
        "shap_importance": {names[j]: float(study.importance[j]) for j in study.ranking},
        "shap_rows": len(study.sample),
        "shap_sample": sample,
        "permutation_importance": {names[j]: float(losses[j].mean()) for j in order},
        "permutation_spread": {names[j]: float(losses[j].std(ddof=1)) for j in order},
    }


def section(report: Json) -> PageSection:
    def ranked(key: str) -> tuple[list[str], list[float]]:
        return [words.label(report, name) for name in report[key]], list(report[key].values())

    names = list(report["shap_importance"])[:_SHOWN]
    dots = [report["shap_sample"][name] for name in names]
    categorical = [j for j, name in enumerate(names) if report["features"][name]["categorical"]]
    values = [[0] * len(d["values"]) if j in categorical else d["values"] for j, d in enumerate(dots)]
    swarm = charts.beeswarm(
        [words.label(report, name) for name in names],
        np.array([d["shap"] for d in dots]).T,
        np.array(values, float).T,
        categorical=categorical,
        dots=_DOTS,
    )
    spread = list(report["permutation_spread"].values())
    shuffled = charts.importance(
        *ranked("permutation_importance"), x_title="Rise in log loss", errors=spread, top=_SHOWN
    )
    shares = (
        "SHAP values" if report["model"]["kind"] == "lightgbm" else "the EBM's terms, a pair's shared evenly"
    )
    return PageSection(
        "Importance",
        [
            Chart(
                "What the model leans on (SHAP)",
                charts.importance(*ranked("shap_importance"), top=_SHOWN),
                "The longer the bar, the further that feature moves a typical wagon's risk, up or down.",
            ),
            Chart(
                "What it cannot do without (permutation)",
                shuffled,
                "How much worse the test period's predictions get when the feature is shuffled. Whiskers "
                "show the spread of three shuffles. A feature that the model leans on, but is short here, "
                "did not pay off.",
            ),
            Chart(
                "Which way each feature pushes",
                swarm,
                "Each dot is a snapshot, and to the right means more risk. Upward triangles on the right "
                "mean that high values of the feature raise the risk.",
                6,
            ),
        ],
        f"Contributions are {shares}, in log-odds, over {report['shap_rows']:,} snapshots from the whole "
        "history. A contribution of +0.7 doubles the odds of failure.",
    )
