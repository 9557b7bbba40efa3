"""Choosing the risk at which an alert is raised."""

import numpy as np
from sklearn.metrics import precision_recall_curve

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import Thresholds
from wagonwatch.offline.training.table import Labelled


def check_costs(fleet: FleetConfig) -> None:
    alerts = fleet.alerts
    if alerts.raise_at or not alerts.miss_cost or not alerts.visit_cost:
        return
    if alerts.visit_cost >= alerts.miss_cost:
        raise UserError(
            "fleet.toml: alerts.visit_cost: a visit costs as much as a missed failure, "
            "so no alert would pay. Check both costs."
        )


def choose_thresholds(fleet: FleetConfig, table: Labelled, risk: Floats) -> tuple[Thresholds, str]:
    """The thresholds, and why in words. `risk` is for rows that the model did not learn from."""
    alerts = fleet.alerts
    choices = []
    fleet_risk = float(max(risk.mean(), table.label.mean()))
    if alerts.raise_at:
        return Thresholds.around(alerts.raise_at, alerts, fleet_risk), "set in fleet.toml"
    if alerts.miss_cost and alerts.visit_cost:
        why = f"a visit ({alerts.visit_cost:g}) pays above this risk of a failure ({alerts.miss_cost:g})"
        choices.append((alerts.visit_cost / alerts.miss_cost, why))
    if alerts.slots_per_week:
        visits = alerts.slots_per_week * fleet.label.horizon_days / 7
        wagons = len(table) / len(np.unique(table.rows.as_of)) / table.fleet_share
        why = f"it flags the {visits:.0f} wagons that the workshop can take in one horizon"
        choices.append((float(np.quantile(risk, max(1 - visits / wagons, 0))), why))
    # With both, an alert has to pay and to fit in the workshop.
    raise_at, why = max(choices, default=None) or _balanced(table, risk)
    return Thresholds.around(float(f"{np.clip(raise_at, 1e-6, 0.999):.3g}"), alerts, fleet_risk), why


def _balanced(table: Labelled, risk: Floats) -> tuple[float, str]:
    precision, recall, _ = precision_recall_curve(table.label, risk)
    # Calibrated risks reach their best F1 at half its value, which is steadier than the curve's own peak.
    balanced = float((precision * recall / np.maximum(precision + recall, 1e-12)).max())
    rate = float(table.label.mean())
    floor = min(2 * rate, (1 + rate) / 2)
    why = "the one with the best F1" if balanced > floor else "twice the usual risk"
    return max(balanced, floor), f"with no costs or slots under [alerts], {why}"
