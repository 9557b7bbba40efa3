"""How good each part's risk and each horizon's is, as figures and as the cells of a table."""

from typing import Any

import numpy as np

from wagonwatch.adapters.charts.text import align
from wagonwatch.adapters.terminal.alert_text import printable
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.offline.training.metrics import measure
from wagonwatch.offline.training.outcomes import Flags
from wagonwatch.offline.training.table import Labelled

Json = dict[str, Any]

HEADER = ("Risk of", "Failures", "AUC", "Avg. precision", "Predicted", "Observed")


def measure_further(model: RiskModel, table: Labelled) -> Json:
    """`parts`, `outlook` and `first_part` on these rows. It is empty for a model with no further ones.

    An entry has no measures if the rows cannot test it: none has its outcome on record, or all the same one.
    """
    if not model.card.parts and not model.card.outlook:
        return {}
    values = table.rows.values
    every_row = np.ones(len(table), bool)
    by_part = {component: table.of_part(component) for component in model.parts}
    risks = {component: part.risk(values) for component, part in model.parts.items()}
    parts = [
        {"component": component} | _measures(by_part[component], every_row, risk)
        for component, risk in risks.items()
    ]
    outlook = [
        {"days": days} | _measures(*table.within(days), risk)
        for days, risk in zip(model.outlook_days, model.outlook(values, model.risk(values)).T, strict=True)
    ]
    labels = [labelled.label for labelled in by_part.values()]
    return {"parts": parts, "outlook": outlook, "first_part": _first_part(labels, list(risks.values()))}


def _measures(table: Labelled, among: Flags, risk: Floats) -> Json:
    label = table.label[among]
    counts = {"rows": len(label), "failures": table.failures(among)}
    if not label.any() or label.all():
        return counts
    return counts | measure(label, risk[among])


def _first_part(labels: list[Flags], risks: list[Floats]) -> Json | None:
    """Of the rows that a part's failure follows, the share in which the riskiest part is one that fails."""
    if len(labels) < 2 or not np.any(labels):
        return None
    failing = np.any(labels, axis=0)
    failed = np.array(labels)[:, failing]
    first = np.array(risks)[:, failing].argmax(axis=0)
    right = failed[first, np.arange(len(first))]
    return {"right": round(float(right.mean()), 6), "commonest": round(float(failed.mean(axis=1).max()), 6)}


def quality_cells(found: Json) -> list[list[str]]:
    """A row under `HEADER` for each part and horizon in what `measure_further` gave."""
    named = [(entry["component"], entry) for entry in found.get("parts", [])]
    named += [(f"any failure in {entry['days']:g} days", entry) for entry in found.get("outlook", [])]
    return [[name, f"{entry['failures']:,}", *_figures(entry)] for name, entry in named]


def _figures(entry: Json) -> list[str]:
    if "auc" not in entry:
        return ["untested", "", "", ""]
    ranking = [f"{entry[key]:.3f}" for key in ("auc", "average_precision")]
    return ranking + [f"{entry[key]:.2%}" for key in ("mean_risk", "failure_rate")]


def quality_note(found: Json) -> str:
    """What the table does not say. It may be empty."""
    sentences = []
    first = found.get("first_part")
    if first:
        sentences.append(
            f"Before a part failed, it had the highest risk in {first['right']:.0%} of snapshots. "
            f"Always naming the commonest would give {first['commonest']:.0%}."
        )
    if any("auc" not in entry for key in ("parts", "outlook") for entry in found.get(key, [])):
        sentences.append("What is untested has no failure in this period, or a horizon that outlasts it.")
    return " ".join(sentences)


def quality_lines(found: Json) -> list[str]:
    """The table and its note for a terminal, or nothing."""
    cells = quality_cells(found)
    if not cells:
        return []
    note = quality_note(found)
    return [*map(printable, align([HEADER, *cells])), *([note] if note else [])]
