"""An EBM's own tables: its shape functions and pair maps."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection
from wagonwatch.adapters.charts.theme import signed
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.ebm.model import Ebm, Term
from wagonwatch.offline.insight.dependence import value_grid
from wagonwatch.offline.report import words
from wagonwatch.offline.report.pairs import pair_map, pair_title
from wagonwatch.offline.report.study import Json, Study

_CATEGORIES = 12
_MAP_POINTS = 9
_ROWS = 10_000


def measure(study: Study) -> Json:
    """Scores are calibrated, and so in the log-odds of the alerts."""
    ebm = study.model.scorer
    if not isinstance(ebm, Ebm):
        return {}
    coded = study.model.coding.encode(study.rows(_ROWS))

    def weight(term: Term) -> float:
        return float(np.abs(Ebm(ebm.width, 0, [term]).log_odds(coded)).mean())

    tables = [_table(study, term) for term in sorted(ebm.terms, key=weight, reverse=True)]
    shapes, pairs = ([table for table in tables if len(table["features"]) == n] for n in (1, 2))
    return {"ebm": {"intercept": study.model.base_log_odds, "shapes": shapes, "pairs": pairs}}


def _table(study: Study, term: Term) -> Json:
    """Each grid ends with the missing value."""
    columns = study.model.coding.columns[list(term.columns)]
    grids = []
    coded = []
    for j, model_column, cuts in zip(columns, term.columns, term.cuts, strict=True):
        grid = _grid(study.rows(_ROWS)[:, j], cuts, study.categorical[j], alone=len(columns) == 1)
        rows = np.tile(study.model.coding.typical, (len(grid), 1))
        rows[:, j] = grid
        grids.append(study.json_values(j, grid))
        coded.append(study.model.coding.encode(rows)[:, model_column])
    scores = study.model.card.calibration.slope * term.at(*coded)
    return {"features": [study.names[j] for j in columns], "grids": grids, "scores": scores.tolist()}


def _grid(column: Floats, cuts: Floats, categorical: bool, *, alone: bool) -> Floats:
    given = column[~np.isnan(column)]
    if alone and not categorical and len(given):
        low = min(given.min(), cuts.min(initial=np.inf))
        high = np.quantile(given, 0.998)
        last = cuts[-1] + 0.05 * (cuts[-1] - low) if len(cuts) else high
        return np.append(np.unique([low, *cuts, max(high, last)]), np.nan)
    return np.append(
        value_grid(given, _CATEGORIES if alone else _MAP_POINTS, categorical=categorical), np.nan
    )


def section(report: Json) -> PageSection:
    shapes = [_shape(report, shape) for shape in report["ebm"]["shapes"]]
    intercept = signed(report["ebm"]["intercept"], 2)
    reading = "What this pair adds to the log-odds, on top of its two shape functions, at sample values."
    pairs = [
        Chart(pair_title(report, pair), pair_map(report, pair, "scores", diverging=True), reading)
        for pair in report["ebm"]["pairs"]
    ]
    return PageSection(
        "Inside the EBM",
        [
            *words.fold_rest(shapes, "{} more shape functions"),
            *words.fold_rest(pairs, "{} more pair maps", unfolded=2),
        ],
        f"These charts are the model itself. A wagon's log-odds are {intercept}, plus "
        "what each shape function and each pair map gives for its values.",
    )


def _shape(report: Json, shape: Json) -> Chart:
    (name,) = shape["features"]
    (grid,) = shape["grids"]
    scores = shape["scores"]
    x_title = words.with_unit(report, name)
    y_title = "Added log-odds"
    if report["features"][name]["categorical"]:
        chart = charts.effect(grid, {name: scores}, x_title=x_title, y_title=y_title, height=260)
    else:
        chart = charts.effect(
            grid[:-1],
            {name: scores[:-1]},
            missing=scores[-1],
            steps=True,
            x_title=x_title,
            y_title=y_title,
            height=260,
        )
    return Chart(words.title(report, name), chart, "Find the wagon's value, and read off what it adds.", 2)
