"""The plan for some workshop slots: its totals, and the other work that each visit could take in."""

import numpy as np
from pydantic import BaseModel, Field

from wagonwatch.adapters.redis.queries.summaries import OpenAlertSummary
from wagonwatch.core.alerts.writer import AlertWriter
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.web.services.selection import Selection, avoidable_costs

# A part is nearly due if its own risk, kept up for this many horizons, would reach `raise_at`.
_HORIZONS_AHEAD = 3


class Plan(BaseModel):
    """The first alerts that are not shelved. The figures are the model's estimates."""

    wagons: int
    expected_failures: float = Field(description="Among these wagons, within the horizon, with no work done.")
    failures_avoided: float | None = Field(description="By the suggested work. Null with no work orders.")
    work_cost: float | None
    avoidable_cost: float | None
    also_due: int = Field(description="How many further work orders are nearly due on these wagons.")
    also_due_cost: float = Field(description="Their cost, which the figures above leave out.")


class DueWork(BaseModel):
    """Work on a worn part that the suggested work leaves alone."""

    work_order: str
    work: str = Field(description="The same in words.")
    component: str
    risk: float = Field(description="The part's own, within the horizon.")
    cost: float


def make_plan(writer: AlertWriter, selection: Selection) -> tuple[dict[str, list[DueWork]], Plan | None]:
    """The planned wagons in order, each with the other work that is due on it; and the totals."""
    if not selection.choice.slots:
        return {}, None
    alerts = selection.planned()
    due = {wagon_id: also_due(writer, alert) for wagon_id, alert in alerts.items()}
    all_due = [work for own in due.values() for work in own]
    return due, _sum_up(writer.model.fleet, list(alerts.values()), all_due)


def also_due(writer: AlertWriter, alert: OpenAlertSummary) -> list[DueWork]:
    """The cheapest order on each part that is nearly due, highest risk first."""
    recommender = writer.recommender
    costs = writer.model.fleet.order_costs
    due_from = 1 - (1 - writer.model.card.thresholds.raise_at) ** (1 / _HORIZONS_AHEAD)
    orders = set(alert.work_orders)
    due = []
    for component, risk in alert.worn_parts:
        on_part = recommender.scope.on_component.get(component, set())
        if risk < due_from or on_part & orders:
            continue
        # An overhaul is no small addition to a visit.
        candidates = [name for name in recommender.scope.narrow if name in on_part and name in costs]
        if candidates:
            name = min(candidates, key=costs.__getitem__)
            orders.add(name)
            work = recommender.name([name])
            due.append(DueWork(work_order=name, work=work, component=component, risk=risk, cost=costs[name]))
    return due


def _sum_up(fleet: FleetConfig, alerts: list[OpenAlertSummary], due: list[DueWork]) -> Plan:
    risks = np.array([alert.risk for alert in alerts], float)
    # None becomes NaN, for an alert with no suggested work.
    risks_after = np.array([alert.risk_after for alert in alerts], float)
    costs = np.array([alert.cost for alert in alerts], float)
    savings = avoidable_costs(fleet, risks, risks_after, costs)
    return Plan(
        wagons=len(alerts),
        expected_failures=risks.sum(),
        failures_avoided=np.nansum(risks - risks_after) if fleet.order_costs else None,
        work_cost=np.nansum(costs) if fleet.order_costs else None,
        avoidable_cost=np.nansum(savings) if fleet.alerts.miss_cost else None,
        also_due=len(due),
        also_due_cost=sum(work.cost for work in due),
    )
