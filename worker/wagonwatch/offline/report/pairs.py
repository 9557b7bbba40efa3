"""Features that act together: the strongest pairs, with their PDP and ALE."""

from collections.abc import Sequence

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, Note, PageSection
from wagonwatch.offline.insight.ale import make_axis, pair_ale
from wagonwatch.offline.insight.dependence import pair_dependence
from wagonwatch.offline.insight.shuffling import interactions
from wagonwatch.offline.report import words
from wagonwatch.offline.report.effects import ALE_ROWS, CORRELATED
from wagonwatch.offline.report.study import Json, Study

_CANDIDATES = 30
_ROWS = 1500
_LISTED = 30
_MAPPED = 3
_POINTS = 9
_PDP_ROWS = 500


def measure(study: Study, asked: Sequence[tuple[str, str]] = ()) -> Json:
    names = study.names
    ranked = interactions(study.model.log_odds, study.rows(_ROWS), study.ranking[:_CANDIDATES])
    pairs = [(j, k) for j, k, _ in ranked]
    with_category = [(j, k) for j, k in pairs if study.categorical[j] or study.categorical[k]]
    chosen = [*((names.index(a), names.index(b)) for a, b in asked), *pairs[:_MAPPED], *with_category[:1]]
    # A pair counts once in either order, where it first appears.
    once = {frozenset(pair): pair for pair in reversed(chosen)}
    return {
        "interactions": [{"features": [names[j], names[k]], "strength": s} for j, k, s in ranked[:_LISTED]],
        "pairs": [_maps(study, pair) for pair in sorted(once.values(), key=chosen.index)],
    }


def _maps(study: Study, pair: tuple[int, int]) -> Json:
    rows = study.rows(ALE_ROWS)
    axes = [make_axis(rows, j, _POINTS, categorical=study.categorical[j]) for j in pair]
    # A missing number gets a row or column in the PDP. It has no neighbours, so the ALE's stays blank.
    gaps = [(0, int(not study.categorical[j] and np.isnan(rows[:, j]).any())) for j in pair]
    grids = [np.pad(axis.grid, gap, constant_values=np.nan) for axis, gap in zip(axes, gaps, strict=True)]
    return {
        "features": [study.names[j] for j in pair],
        "grids": [*map(study.json_values, pair, grids)],
        "correlation": float(study.associations[pair]),
        "pdp": pair_dependence(study.model.risk, rows[:_PDP_ROWS], pair, grids).tolist(),
        "ale": np.pad(pair_ale(study.model.log_odds, rows, *axes), gaps, constant_values=np.nan).tolist(),
    }


def pair_title(report: Json, pair: Json) -> str:
    return words.capital(" × ".join(words.label(report, name) for name in pair["features"]))


def pair_map(report: Json, pair: Json, key: str, **style: bool) -> charts.Figure:
    y_title, x_title = (words.with_unit(report, name) for name in pair["features"])
    rows, columns = map(words.ticks, pair["grids"])
    return charts.heatmap(rows, columns, pair[key], x_title=x_title, y_title=y_title, upwards=True, **style)


def section(report: Json) -> PageSection:
    top = report["interactions"][:8]
    ranking = Chart(
        "The strongest pairs",
        charts.bars(
            [pair_title(report, pair) for pair in top],
            [pair["strength"] for pair in top],
            x_title="Typical joint effect (log-odds)",
            label_width=72,
        ),
        "How far two features together move the risk, beyond the sum of what each does alone. "
        "Compare the figures with those under Importance.",
        6,
    )
    none = Note("No pair of features interacts", "Each feature's effect is the same whatever the others are.")
    maps = [_pair(report, pair) for pair in report["pairs"] if all(pair["grids"])]
    return PageSection("Interactions", [ranking if top else none, *maps])


def _pair(report: Json, pair: Json) -> PageSection:
    warning = (
        f"These two are tied (correlation {pair['correlation']:.2f}), so the cells that are blank "
        "in the ALE describe wagons that do not exist."
    )
    average = Chart(
        "Average risk, % (PDP)",
        pair_map(report, pair, "pdp", percent=True),
        "The fleet's mean risk if every wagon had these two values. It includes each feature's own effect.",
        warning=warning if pair["correlation"] >= CORRELATED else "",
    )
    local = Chart(
        "Joint effect alone, log-odds (ALE)",
        pair_map(report, pair, "ale", diverging=True),
        "Above zero, the combination is worse than its two parts suggest. A cell is blank where no wagon "
        "has such values, or one is missing.",
    )
    return PageSection(pair_title(report, pair), [average, local], open=True)
