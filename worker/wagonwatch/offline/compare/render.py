"""A comparison, for a terminal and as a page."""

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Chart, PageSection, Series, Table
from wagonwatch.adapters.charts.text import align
from wagonwatch.offline.compare.contest import RISKIEST, Json

_NAMES = {"lightgbm": "LightGBM", "ebm": "EBM", "rule": "simple rule"}
# Each figure's heading, its number format, and the caption of its chart. With no caption it has no chart.
_FIGURES = {
    "auc": ("AUC", ".4f", "Higher is better. Chance gives 0.5."),
    "average_precision": ("Average precision", ".4f", "Higher is better. It weighs the top of the ranking."),
    "log_loss": ("Log loss", ".4f", "Lower is better."),
    "brier": ("Brier", ".4f", "Lower is better."),
    "training_seconds": ("Training, s", ".2f", "CPU time, with the search and the calibration."),
    "scoring_microseconds": ("Scoring, µs", ".2f", "CPU time for a row, in a large batch."),
    "explaining_microseconds": ("Explaining, µs", ".2f", ""),
}


def as_text(found: Json) -> str:
    results, verdicts = ("\n".join(align(table, 2)) for table in (_results(found), _verdicts(found)))
    return f"{_period(found)}\n\n{results}\n\n{verdicts}"


def as_page(found: Json) -> str:
    rows = [size["rows"] for size in found["sizes"]]

    def curves(key: str, heading: str, reading: str) -> Chart:
        series = [
            Series(name, rows, [size[kind][key] for size in found["sizes"]], "both")
            for kind, name in _NAMES.items()
        ]
        chart = charts.lines(series, x_title="Training rows", log_x=True, height=280)
        chart["layout"]["xaxis"] |= {"tickvals": rows, "tickformat": ".2~s"}
        return Chart(heading, chart, reading, 2)

    blocks = [curves(key, heading, reading) for key, (heading, _, reading) in _FIGURES.items() if reading]
    titled = (("LightGBM against EBM", _verdicts(found)), ("Every figure", _results(found)))
    tables = [Table(title, header, body, text_columns=2) for title, (header, *body) in titled]
    section = PageSection("LightGBM, EBM and the simple rule", [*blocks, *tables], _period(found))
    return charts.page("Model comparison", section, subtitle=found["fleet"] or "")


def _period(found: Json) -> str:
    period = found["held_out"]
    return (
        f"Tested on {period['start'][:10]} to {period['end'][:10]} ({period['rows']:,} snapshots, "
        f"{period['failures']:,} failures). Times are CPU time: of a whole training, and of one row."
    )


def _results(found: Json) -> list[list[str]]:
    table = [["Rows", "Model", *(heading for heading, _, _ in _FIGURES.values())]]
    for size in found["sizes"]:
        for kind, name in _NAMES.items():
            result = size[kind]
            cells = [
                format(result[key], form) if key in result else "" for key, (_, form, _) in _FIGURES.items()
            ]
            table.append([f"{size['rows']:,}" if kind == "lightgbm" else "", name, *cells])
    return table


def _verdicts(found: Json) -> list[list[str]]:
    table = [
        [
            "Rows",
            "Lower log loss",
            "EBM's lead in log loss",
            "Failures",
            "Same top reason",
            f"In the riskiest {RISKIEST:.0%}",
        ]
    ]
    for size in found["sizes"]:
        lead = size["ebm_lead"]["log_loss"]
        margin = size["ebm_lead"]["margin"]
        leader = _NAMES["ebm" if lead > 0 else "lightgbm"]
        ahead = "level" if abs(lead) <= margin else leader
        shares = (f"{share:.0%}" for share in size["same_top_reason"].values())
        table.append(
            [f"{size['rows']:,}", ahead, f"{lead:+.4f} ± {margin:.4f}", f"{size['failures']:,}", *shares]
        )
    return table
