"""How good each part's risk and each horizon's is, and what each part's risk rests on."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Block, Chart, PageSection, Series, Table
from wagonwatch.offline.report import words
from wagonwatch.offline.report.study import Json, Study
from wagonwatch.offline.training.further_quality import HEADER, measure_further, quality_cells, quality_note

_EXPLAINED_ROWS = 5000
_CHARTED_FEATURES = 5
# A chart with more lines than this cannot be read.
_CHARTED_LINES = 6


def measure(study: Study) -> Json:
    found = measure_further(study.tested_model, study.tested)
    if not found:
        return {}
    importance = {}
    for component, part in study.model.parts.items():
        sizes = np.abs(part.explain(study.rows(_EXPLAINED_ROWS))).mean(axis=0)
        ranked = np.argsort(-sizes, kind="stable")
        importance[component] = {study.names[j]: float(sizes[j]) for j in ranked if sizes[j]}
    return found | {"part_importance": importance}


def section(report: Json) -> PageSection:
    by_part = {entry["component"]: entry for entry in report["parts"]}
    by_days = {f"{entry['days']:g} days": entry for entry in report["outlook"]}
    blocks: list[Block] = [
        Table("Each part and horizon", HEADER, quality_cells(report), quality_note(report)),
        *_calibration("Calibration of the parts", by_part),
        *_calibration("Calibration of the horizons", by_days),
    ]
    reasons = [
        _main_features(report, component, sizes)
        for component, sizes in report["part_importance"].items()
        if sizes
    ]
    return PageSection(
        "Which part, and how soon",
        [*blocks, *words.fold_rest(reasons, "What {} more parts rest on")],
        "Each has a model of its own, tested on the same period as the wagon's.",
    )


def _calibration(title: str, entries: dict[str, Json]) -> list[Chart]:
    series = []
    for name, entry in entries.items():
        bands = entry.get("calibration")
        if bands:
            series.append(Series(name, [b["predicted"] for b in bands], [b["observed"] for b in bands]))
    if not series:
        return []
    figure = charts.calibration(series[:_CHARTED_LINES])
    return [Chart(title, figure, "On the dotted line, a risk of 20% means that 20% fail.")]


def _main_features(report: Json, component: str, sizes: dict[str, float]) -> Chart:
    names = list(sizes)[:_CHARTED_FEATURES]
    figure = charts.bars(
        [words.label(report, name) for name in names],
        [sizes[name] for name in names],
        x_title="Mean size of contribution (log-odds)",
    )
    return Chart(words.capital(component), figure, "The features that move this part's risk most.")
