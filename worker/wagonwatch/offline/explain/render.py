"""One wagon's explanation, for a terminal and as a page."""

import numpy as np

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Block, Chart, Mark, Note, PageSection, Table, Tiles
from wagonwatch.adapters.charts.text import align
from wagonwatch.adapters.charts.theme import percent, signed
from wagonwatch.adapters.terminal.alert_text import printable
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.languages import Language
from wagonwatch.core.spelling import category_key
from wagonwatch.offline.explain.explanation import Explanation
from wagonwatch.offline.insight.dependence import ice, value_grid

_HEADER = ("Feature", "This wagon", "Fleet's usual", "Points")
_FURTHER_HEADER = ("Risk of", "Main reason", "This wagon", "AUC in test", "Predicted", "Observed")
_FURTHER_NOTE = "The last three columns are of the whole fleet, in the period held out in training."
_CURVES = 3
_CURVE_POINTS = 40
_CURVE_CATEGORIES = 8
# Of LIME, as R².
_POOR_FIT = 0.5


class ExplanationView:
    """Shows the first wagon of an explanation."""

    def __init__(self, explanation: Explanation, language: Language | None = None) -> None:
        self.explanation = explanation
        self.model = explanation.model
        self.wording = Wording(self.model, language)
        self.found = explanation.to_dict(0, language)

    def text(self, top: int) -> str:
        """`top` is the number of reasons to show, or 0 for all."""
        found = self.found
        cells = self._cells()
        rest = found["reasons"][top:]
        if top and rest:
            points = sum(reason["points"] for reason in rest)
            cells[top : top + len(rest)] = [[f"{len(rest)} more", "", "", _points(points)]]
        start = ["Base risk", "", "", percent(found["base_risk"])]
        end = ["Risk", "", "", percent(found["risk"])]
        lines = align([_HEADER, start, *cells, end])
        headline = (
            f"Wagon {found['wagon_id']} at {found['as_of']}: {percent(found['risk'])} risk of failure within "
            f"{found['horizon_days']:g} days (fleet {percent(found['fleet_risk'])})."
        )
        notes = [f"Note: {note}." for note in found["notes"]]
        lines += ["", self._method()]
        further = self._further_cells()
        if further:
            lines += ["", *align([_FURTHER_HEADER, *further], text_columns=2), _FURTHER_NOTE]
        return "\n".join(map(printable, [headline, *self._what_if(), "", *lines, *notes]))

    def page(self, top: int) -> str:
        found = self.found
        raise_at = self.model.card.thresholds.raise_at
        reasons = found["reasons"] + [{"text": text, "points": points} for text, points in self._leftover()]
        risks = (found["base_risk"], found["fleet_risk"])
        top = top or len(reasons)
        tiles = [
            ("Risk", percent(found["risk"]), f"of failure within {found['horizon_days']:g} days"),
            ("Fleet", percent(found["fleet_risk"]), "the mean risk in training"),
            ("Alert threshold", percent(raise_at), "reached" if found["risk"] >= raise_at else "not reached"),
        ]
        blocks: list[Block] = [
            Tiles(tiles),
            *(Note("What if", text) for text in self._what_if()),
            *(Note(note, tone="warning") for note in found["notes"]),
            Chart(
                "Force plot",
                charts.force(reasons, *risks, top=top),
                "Reasons on the left push the risk up, and those on the right push it down, in points.",
                6,
            ),
            Chart(
                "Waterfall",
                charts.waterfall(reasons, *risks, threshold=raise_at, top=top),
                f"From the top down, each reason adds or takes away points of risk. {self._method()}",
                6,
            ),
            *self._further_table(),
            *self._curves(),
            PageSection("Every feature", [Table("Reasons", _HEADER, self._cells())]),
        ]
        subtitle = f"As known at {found['as_of']} · model {found['model_id']}"
        return charts.page(
            f"Wagon {found['wagon_id']}", PageSection("Why this risk", blocks), subtitle=subtitle
        )

    def _column(self, name: str) -> int:
        return self.explanation.feature_names.index(name)

    def _cells(self) -> list[list[str]]:
        def cells(reason: Json, j: int) -> list[str]:
            values = (self.wording.value(j, reason[key]) for key in ("value", "usual"))
            return [self.wording.labels[j], *values, _points(reason["points"])]

        rows = [cells(reason, self._column(reason["feature"])) for reason in self.found["reasons"]]
        return rows + [[text, "", "", _points(points)] for text, points in self._leftover()]

    def _further_cells(self) -> list[list[str]]:
        """A row for each part and each horizon, unless the model has only the label's."""
        found = self.found
        card = self.model.card
        if not card.parts and not card.outlook:
            return []
        tested_parts = {entry["component"]: entry for entry in card.metrics.get("parts", [])}
        tested_days = {entry["days"]: entry for entry in card.metrics.get("outlook", [])}
        rows = []
        for part in found["parts"]:
            raising = [reason["feature"] for reason in part["reasons"] if round(reason["points"], 1) > 0]
            reason = self.wording.labels[self._column(raising[0])] if raising else ""
            tested = _test_figures(tested_parts.get(part["component"], {}))
            rows.append([part["component"], reason, percent(part["risk"]), *tested])
        for horizon in found["outlook"]:
            tested = _test_figures(tested_days.get(horizon["days"], {}))
            rows.append([f"any failure in {horizon['days']:g} days", "", percent(horizon["risk"]), *tested])
        return rows

    def _further_table(self) -> list[Table]:
        cells = self._further_cells()
        if not cells:
            return []
        return [Table("Which part, and how soon", _FURTHER_HEADER, cells, _FURTHER_NOTE, text_columns=2)]

    def _leftover(self) -> list[tuple[str, float]]:
        """The points that LIME's linear model does not account for."""
        if "fit" not in self.found:
            return []
        return [("missed by the linear fit", 100 * (self.found["risk"] - self.found["local_risk"]))]

    def _what_if(self) -> list[str]:
        found = self.found
        if "changes" not in found:
            return []
        given = ", ".join(
            f"{n} = {self.wording.value(self._column(n), v)}" for n, v in found["changes"].items()
        )
        return [
            f"With {given}, the model's estimate goes from {percent(found['actual_risk'])} to "
            f"{percent(found['risk'])}. Other features are left as they were, but for formulas."
        ]

    def _method(self) -> str:
        found = self.found
        if "fit" in found:
            doubt = " That is a poor fit: prefer the default method." if found["fit"] < _POOR_FIT else ""
            return (
                f"LIME: a linear model near this wagon fits with R² {found['fit']:.2f}, and gives it "
                f"{percent(found['local_risk'])}.{doubt}"
            )
        if found["method"] == "kernel":
            count = len(self.explanation.background)
            return f"Kernel SHAP: estimated against {count} snapshots from training, from their mean risk."
        return "TreeSHAP: exact." if self.model.card.kind == "lightgbm" else "The EBM's own terms: exact."

    def _curves(self) -> list[Chart]:
        with_effect = [reason for reason in self.found["reasons"] if reason["points"]]
        return [self._curve(reason) for reason in with_effect[:_CURVES]]

    def _curve(self, reason: Json) -> Chart:
        """The wagon's risk as one feature varies."""
        row = self.explanation.rows.values[0]
        j = self._column(reason["feature"])
        feature = self.wording.features[j]
        shown: list[float] | list[str]
        if feature.is_category:
            known = self.model.card.inputs[reason["feature"]].categories
            current = reason["value"] or "missing"
            texts = list(dict.fromkeys([*known[:_CURVE_CATEGORIES], current]))
            grid = np.array([category_key(text) if text in known else row[j] for text in texts])
            shown = texts
        else:
            current = reason["value"]
            usual_values = value_grid(self.explanation.background[:, j], _CURVE_POINTS)
            grid = np.union1d(usual_values, value_grid(row[j : j + 1]))
            shown = grid.tolist()
        chart = charts.ice(
            shown,
            ice(self.model.risk, row, j, grid),
            current=None if current is None else (current, self.found["risk"]),
            missing=self.found["risk"] if current is None else None,
            x_title=feature.unit or "",
            thresholds=[Mark(self.model.card.thresholds.raise_at, "alert")],
            height=260,
        )
        return Chart(
            f"By {self.wording.labels[j]}", chart, "This wagon's risk if only this value changed.", 2
        )


def _points(points: float) -> str:
    return signed(points, 2) if round(points, 2) else "0.00"


def _test_figures(entry: Json) -> list[str]:
    if "auc" not in entry:
        return ["untested", "", ""]
    return [f"{entry['auc']:.2f}", percent(entry["mean_risk"]), percent(entry["failure_rate"])]
