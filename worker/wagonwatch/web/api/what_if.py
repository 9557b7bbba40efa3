"""What the model would make of a wagon after some work, or with other values."""

import math

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from wagonwatch.core.alerts.observation import nothing_holds
from wagonwatch.core.alerts.work_simulation import Trial
from wagonwatch.core.errors import suggest
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.spelling import category_key
from wagonwatch.web.api.wagon import RiskExplanation
from wagonwatch.web.connections import LiveFleetDep
from wagonwatch.web.errors import RefusalError, problems
from wagonwatch.web.language import AskedLanguageDep
from wagonwatch.web.services.inspection import Inspection, inspect
from wagonwatch_schemas.alerts import Value
from wagonwatch_schemas.fields import Id, Number, Text

router = APIRouter(tags=["wagons"])

_GRID_POINTS = 120
_GRID_CATEGORIES = 20


class Supposition(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wagon_id: Id
    work_orders: list[str] = Field([], max_length=32, description="Done now, before `values` are set.")
    values: dict[str, Number | Text | None] = Field({}, description="By feature. Null stands for missing.")
    curve: str | None = Field(None, description="A feature to vary over its training range (ICE).")


class Curve(BaseModel):
    feature: str
    label: str
    unit: str | None
    value: Value
    grid: list[float] | list[str]
    risks: list[float]


class WhatIf(RiskExplanation):
    """The model's estimate, which is not a proven effect."""

    risk_before: float
    clears: bool = Field(description="Whether `risk` is under `clear_at`, and no rule or check holds.")
    cost: float
    cautions: list[str]
    curve: Curve | None


@router.post("/what-if", responses=problems(400, 404, 413))
async def what_if(live: LiveFleetDep, given: Supposition, language: AskedLanguageDep) -> WhatIf:
    """Score a changed copy of the wagon. Nothing is stored, so viewers may ask too."""
    return await inspect(live, given.wagon_id, lambda wagon: _suppose(wagon, given), language)


def _suppose(wagon: Inspection, given: Supposition) -> WhatIf:
    model = wagon.runtime.model
    wording = wagon.writer.wording
    orders = list(dict.fromkeys(given.work_orders))
    for name in orders:
        _index_of(name, list(model.fleet.order_costs), "work order")
    scoring = wagon.runtime.scoring
    trial = Trial(wagon.scored_wagon, (tuple(orders),))
    scored = wagon.writer.recommender.simulation.score([trial]) if orders else wagon.scored
    inputs = scored.inputs.effective[0].copy()
    changed = []
    for name, value in given.values.items():
        j = _index_of(name, model.fleet.feature_names, "feature")
        inputs[j] = _coded(model, name, value)
        changed.append(j)
    model.fleet.columns.follow_changes(inputs[None], changed)
    issues = model.coding.unlike_training(inputs)
    values = wording.values(inputs.tolist(), wagon.states.categories)
    cautions = [wording.issue(j, issues[j], values[j]) for j in changed if j in issues]
    after = wagon.explain(inputs)
    return WhatIf(
        **after,
        risk_before=model.risk(wagon.effective[None])[0],
        clears=nothing_holds(scoring, scored, inputs, changed),
        cost=sum(model.fleet.order_costs[name] for name in orders),
        cautions=cautions,
        curve=None if given.curve is None else _curve(wagon, inputs, given.curve),
    )


def _index_of(name: str, names: list[str], what: str) -> int:
    if name not in names:
        detail = f"{name!r} is not a {what} of this model. {suggest(name, names) if names else ''}"
        raise RefusalError(422, "not_in_model", detail, name=name)
    return names.index(name)


def _categories(model: RiskModel, name: str) -> list[str]:
    profile = model.card.inputs.get(name)
    return profile.categories if profile else []


def _coded(model: RiskModel, name: str, value: Value) -> float:
    if value is None:
        return math.nan
    if model.fleet.features[name].is_category:
        text = value if isinstance(value, str) else f"{value:.15g}"
        known = _categories(model, name)
        if category_key(text) not in map(category_key, known):
            _index_of(text, known, f"known value of {name}, a category")
        return category_key(text)
    if isinstance(value, str):
        raise RefusalError(422, "not_a_number", f"values.{name}: it must be a number, or null.")
    return value


def _curve(wagon: Inspection, inputs: Floats, name: str) -> Curve:
    model = wagon.runtime.model
    wording = wagon.writer.wording
    j = _index_of(name, model.fleet.feature_names, "feature")
    value = wording.values(inputs.tolist(), wagon.states.categories)[j]
    feature = model.fleet.features[name]
    grid: list[float] | list[str]
    if feature.is_category:
        own = [value] if isinstance(value, str) else []
        grid = sorted({*_categories(model, name)[:_GRID_CATEGORIES], *own})
        keys = [category_key(text) for text in grid]
    else:
        points = np.append(np.linspace(model.coding.low[j], model.coding.high[j], _GRID_POINTS), inputs[j])
        grid = keys = np.unique(points[np.isfinite(points)]).tolist()
    rows = np.tile(inputs, (len(keys), 1))
    rows[:, j] = keys
    model.fleet.columns.follow_changes(rows, [j])
    risks = model.risk(rows).tolist()
    return Curve(
        feature=name, label=wording.labels[j], unit=feature.unit, value=value, grid=grid, risks=risks
    )
