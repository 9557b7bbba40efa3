"""Each feature's effect three ways: SHAP dependence, PDP with ICE, and ALE."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.offline.insight.ale import ale, make_axis
from wagonwatch.offline.insight.dependence import ice
from wagonwatch.offline.report import words
from wagonwatch.offline.report.study import Json, Study

CORRELATED = 0.7
ALE_ROWS = 10_000
_PDP_CELLS = 50_000
_PDP_ROWS = 1000
_CURVES = 30
_POINTS = 20
_CATEGORIES = 10


def measure(study: Study) -> Json:
    found: Json = {"pdp": {}, "ice": {}, "ale": {}, "correlated": {}}
    rows = study.rows(ALE_ROWS)
    few = rows[: min(_PDP_ROWS, _PDP_CELLS // len(study.names))]
    for j in study.ranking:
        _measure_feature(study, j, rows, few, found)
    return found


def _measure_feature(study: Study, j: int, rows: Floats, few: Floats, found: Json) -> None:
    """Add column `j` to each part of `found`. The ALE uses `rows`, and the costlier ICE only `few`."""
    name = study.names[j]
    category = study.categorical[j]
    axis = make_axis(rows, j, _CATEGORIES if category else _POINTS, categorical=category)
    local = ale(study.model.log_odds, rows, axis)
    # The last point of each curve is for a missing value.
    curves = ice(study.model.log_odds, few, j, np.append(axis.grid, np.nan))
    order = np.argsort(local.effect, kind="stable") if category else np.arange(len(axis.grid))
    grid = study.json_values(j, axis.grid[order])
    risks = to_risk(curves)
    average = curves[:, :-1].mean(axis=0)
    # Centred as the ALE is, so that the two can be laid over each other.
    positions = (axis.step + axis.along)[axis.step >= 0]
    average -= np.interp(positions, np.arange(len(average)), average).mean() if len(positions) else average
    has_missing = not np.isnan(local.missing)
    found["pdp"][name] = {
        "grid": grid,
        "risk": risks[:, order].mean(axis=0).tolist(),
        "effect": average[order].tolist(),
        "missing": float(risks[:, -1].mean()) if has_missing else None,
    }
    found["ice"][name] = {"grid": grid, "risk": risks[:_CURVES, order].round(6).tolist()}
    found["ale"][name] = {
        "grid": grid,
        "effect": local.effect[order].tolist(),
        "missing": local.missing if has_missing else None,
    }
    sizes = study.associations[j]
    close = [k for k in np.argsort(-sizes, kind="stable") if sizes[k] >= CORRELATED]
    found["correlated"][name] = {study.names[k]: float(sizes[k]) for k in close}


def section(report: Json) -> PageSection:
    used = [name for name, size in report["shap_importance"].items() if size and report["pdp"][name]["grid"]]
    parts = [_feature(report, name, n < words.UNFOLDED) for n, name in enumerate(used[: words.CHARTED])]
    unused = [words.label(report, name) for name, size in report["shap_importance"].items() if not size]
    intro = (
        "The most important features come first. An effect is what the model has learnt, "
        "which need not be a cause."
    )
    if unused:
        intro += f" The model never uses: {'; '.join(unused[:20])}."
    return PageSection("Effects", words.fold_rest(parts, "{} more features"), intro)


def _feature(report: Json, name: str, unfolded: bool) -> PageSection:
    pdp = report["pdp"][name]
    local = report["ale"][name]
    dots = report["shap_sample"][name]
    x_title = words.with_unit(report, name)
    values = dots["values"]
    if report["features"][name]["categorical"]:
        values = [value if value in pdp["grid"] else "(others)" for value in values]
    curves = charts.ice(
        pdp["grid"],
        report["ice"][name]["risk"],
        average=pdp["risk"],
        x_title=x_title,
        missing=pdp["missing"],
        height=300,
    )
    both = {"ALE": local["effect"], "PDP": pdp["effect"]}
    warning = ""
    close = report["correlated"][name]
    if close:
        other, size = next(iter(close.items()))
        warning = (
            f"This is tied to {words.label(report, other)} (correlation {size:.2f}). PDP changes one without "
            "the other, and so scores wagons that do not exist. Prefer ALE."
        )
    return PageSection(
        words.title(report, name),
        [
            Chart(
                "Contribution by value (SHAP)",
                charts.dependence(values, dots["shap"], x_title=x_title),
                "Each dot is a snapshot. Above zero, this value raised its risk. Dots spread upwards and "
                "downwards where other features change the effect.",
                2,
            ),
            Chart(
                "If only this changed (PDP, ICE)",
                curves,
                "Each thin line is one wagon's risk as the value is varied, and the blue is the average.",
                2,
                warning,
            ),
            Chart(
                "Among real wagons (ALE)",
                charts.effect(local["grid"], both, missing=local["missing"], x_title=x_title),
                "ALE adds up small changes to wagons that really have such values. Where the PDP parts from "
                "it, believe the ALE.",
                2,
            ),
        ],
        open=unfolded,
    )
