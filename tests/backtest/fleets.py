"""Tiny fleets whose risks can be worked out by hand."""

import json

import numpy as np

from wagonwatch.adapters.files.data_folder import open_history
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.model.card import InputProfile, ModelCard, Thresholds, logit
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import DAY, parse_time, to_iso

START = parse_time("2024-01-01")


def day(number):
    return START + round(number * DAY)


class Additive:
    """Each feature adds a function of its own value to the log-odds."""

    def __init__(self, base_value, terms):
        self.base_value = base_value
        self._terms = terms

    def explain(self, columns):
        shares = [term(column) for term, column in zip(self._terms, columns.T, strict=True)]
        return np.column_stack([*shares, np.full(len(columns), self.base_value)])

    def log_odds(self, columns):
        return self.explain(columns).sum(axis=1)


def additive_model(fleet_toml, base_risk, terms, **card):
    """It raises an alert at 30% and clears it at 20%."""
    fleet = parse_fleet(fleet_toml)
    inputs = {name: InputProfile(missing_share=0.5, median=0) for name in fleet.features}
    thresholds = Thresholds(raise_at=0.3, clear_at=0.2, critical_at=0.9)
    card = ModelCard(thresholds=thresholds, fleet_risk=base_risk, inputs=inputs, **card)
    return RiskModel("by-hand", fleet, card, Additive(logit(base_risk), terms))


def history(folder, model, events):
    """`events` are (wagon, day, what), then any further fields. `what` is a kind, "retired" or "back"."""
    files = {}
    for wagon, number, what, *more in events:
        row = {"wagon_id": wagon, "time": to_iso(day(number)), **(more[0] if more else {})}
        if what in ("retired", "back"):
            files.setdefault("wagons", []).append(row | {"retired": what == "retired"})
        else:
            files.setdefault("maintenance", []).append(row | {"kind": what})
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return open_history(folder, model.fleet)
