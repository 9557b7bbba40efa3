"""The data: distributions, missing shares and the failure rate over time."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, Mark, PageSection, Series, Table
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.times import DAY, to_iso
from wagonwatch.offline.report import words
from wagonwatch.offline.report.study import Json, Study

_BINS = 30
_CATEGORIES = 8
_PERIODS = 48


def measure(study: Study) -> Json:
    table = study.table
    features = {}
    for j, (name, feature) in enumerate(study.model.fleet.features.items()):
        column = table.rows.values[:, j]
        given = column[~np.isnan(column)]
        features[name] = {
            "label": study.labels[j],
            "unit": feature.unit,
            "direction": feature.direction,
            "categorical": feature.is_category,
            "missing_share": 1 - len(given) / len(column),
        } | (_categories(study, j, given) if feature.is_category else _numbers(given))
    as_of = table.rows.as_of
    period = (as_of - as_of.min()) // max(np.ptp(as_of) // _PERIODS + 1, 7 * DAY)
    rows = np.bincount(period)
    times, rates = (np.bincount(period, part)[rows > 0] / rows[rows > 0] for part in (as_of, table.label))
    over_time = {"time": [to_iso(int(time))[:10] for time in times], "rate": rates.tolist()}
    whole = {"wagons": len(np.unique(table.rows.wagon)), "failure_rate": float(table.label.mean())}
    return {"features": features, "data": table.period.model_dump() | whole | {"over_time": over_time}}


def _categories(study: Study, j: int, given: Floats) -> Json:
    keys, counts = np.unique(given, return_counts=True)
    texts = study.json_values(j, keys)
    profile = study.model.card.inputs.get(study.names[j])
    known = set(profile.categories if profile else texts)
    return {
        "categories": len(keys),
        "counts": {texts[n]: int(counts[n]) for n in np.argsort(-counts, kind="stable")[:_CATEGORIES]},
        "unseen_share": float(counts[[text not in known for text in texts]].sum() / len(study.table)),
    }


def _numbers(given: Floats) -> Json:
    if not len(given):
        return {"low": None, "median": None, "high": None, "edges": [], "counts": []}
    low, first, median, last, high = np.quantile(given, [0, 0.002, 0.5, 0.998, 1], method="nearest").tolist()
    if last <= first:
        first = low
        last = high
    if last == first or (given == given.round()).all():
        # Whole numbers get bins of a whole width, or some bars would hold more of them than others.
        width = max(np.ceil((last - first + 1) / _BINS), 1)
        edges = first - 0.5 + width * np.arange((last - first) // width + 2)
    else:
        edges = np.linspace(first, last, _BINS + 1)
    counts, _ = np.histogram(np.clip(given, first, last), edges)
    return {"low": low, "median": median, "high": high, "edges": edges.tolist(), "counts": counts.tolist()}


def section(report: Json) -> PageSection:
    data = report["data"]
    features = report["features"]
    rate = charts.lines(
        [Series("failure rate", data["over_time"]["time"], data["over_time"]["rate"])],
        y_title="Snapshots followed by a failure",
        percent_y=True,
        thresholds=[Mark(data["failure_rate"])],
        markers=[Mark(report["performance"]["start"][:10], "The test period starts")],
    )
    gaps = sorted(
        (name for name in features if features[name]["missing_share"]),
        key=lambda n: -features[n]["missing_share"],
    )[:8]
    blocks: list[charts.Block] = [
        Chart(
            "Failure rate over time",
            rate,
            "The dashed line is the average, and the triangle marks the start of the test period. "
            "A jump or a steady drift often means that failures were recorded differently.",
            3 if gaps else 6,
        )
    ]
    if gaps:
        missing = charts.bars(
            [words.label(report, name) for name in gaps],
            [features[name]["missing_share"] for name in gaps],
            x_title="Snapshots with no value",
            percent=True,
        )
        blocks.append(Chart("Missing values", missing, "The features that most often have no value."))
    shapes = [_distribution(report, name) for name in list(report["shap_importance"])[: words.CHARTED]]
    blocks += words.fold_rest(shapes, "Distributions of {} more features")
    blocks.append(PageSection("Every feature in figures", [_summary(report)]))
    return PageSection(
        "Data",
        blocks,
        f"{data['rows']:,} snapshots of {data['wagons']:,} wagons, from {data['start'][:10]} to "
        f"{data['end'][:10]}, each with the features as they were known at the time. "
        f"{data['failures']:,} failures followed them.",
    )


def _distribution(report: Json, name: str) -> Chart:
    feature = report["features"][name]
    if feature["categorical"]:
        shares = np.array(list(feature["counts"].values())) / report["data"]["rows"]
        chart = charts.bars(list(feature["counts"]), shares, percent=True)
        caption = f"The share of snapshots in the commonest of {feature['categories']:,} categories."
    else:
        edges = np.array(feature["edges"] or [0, 1])
        centres = ((edges[1:] + edges[:-1]) / 2)[: len(feature["counts"])]
        chart = charts.histogram(
            centres,
            counts=feature["counts"],
            bins=edges,
            x_title=feature["unit"] or "",
            y_title="Snapshots",
            height=200,
        )
        caption = "The end bars include the rare extremes."
    return Chart(words.title(report, name), chart, caption, 2)


def _summary(report: Json) -> Table:
    rows = [
        [
            name,
            feature["label"],
            f"{feature['missing_share']:.1%}",
            *(
                ["", f"{feature['categories']:,} categories", ""]
                if feature["categorical"]
                else words.ticks([feature[key] for key in ("low", "median", "high")])
            ),
        ]
        for name, feature in report["features"].items()
    ]
    return Table(
        "Features", ["Name", "Meaning", "Missing", "Lowest", "Median", "Highest"], rows, text_columns=2
    )
