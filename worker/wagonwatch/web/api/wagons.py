"""The fleet by risk, and all that is known of one wagon."""

from datetime import date
from typing import Annotated

import orjson
from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, Field

from wagonwatch.core.alerts.reasons import Json, points_per_log_odds
from wagonwatch.web.connections import LiveFleet, LiveFleetDep
from wagonwatch.web.errors import problems
from wagonwatch.web.paging import Cursor, Limit, Next, cursor_at, position_of
from wagonwatch.web.services.inspection import Inspection, inspect, spellings
from wagonwatch.web.services.selection import Choice, Selection
from wagonwatch_schemas.alerts import (
    Action,
    AlertData,
    Doubt,
    HistoryEntry,
    Horizon,
    Issue,
    Movement,
    Part,
    Reason,
    Reference,
    Resolution,
    WorkDone,
)

router = APIRouter(tags=["wagons"])

WagonId = Annotated[str, Query(alias="id", min_length=1, max_length=200)]


class RankedWagon(BaseModel):
    wagon_id: str
    risk: float
    as_of: AwareDatetime
    model_id: str
    top_reason: str | None
    data_quality: dict[str, Issue]


class Ranking(BaseModel):
    items: list[RankedWagon]
    total: int
    next: Next


class RiskExplanation(BaseModel):
    risk: float
    base_log_odds: float
    base_risk: float
    fleet_risk: float
    reasons: list[Reason] = Field(description="Every feature. With the base, they add up to `risk`.")


class Assessment(RiskExplanation):
    """What an alert would say, were it raised now. Bad inputs are set aside, as they are in alerts."""

    as_of: AwareDatetime
    summary: str
    advice: str | None
    groups: dict[str, float]
    parts: list[Part]
    outlook: list[Horizon]
    reference: Reference | None
    why_now: list[Movement]
    actions: list[Action]
    data_quality: list[Doubt]


class DailyRisk(BaseModel):
    day: date
    risk: float


class PastAlert(BaseModel):
    alert_id: str
    resolution: Resolution | None
    history: list[HistoryEntry]


class Wagon(RiskExplanation):
    """`risk` and `reasons` are the latest score, on the data as reported, as in `/api/wagons`."""

    wagon_id: str
    as_of: AwareDatetime
    model_id: str
    horizon_days: float
    attributes: dict[str, str | None]
    assessment: Assessment
    alert: AlertData | None = Field(description="The last message of its open alert.")
    past_alert: PastAlert | None = Field(description="Its last alert, if that is resolved.")
    trail: list[DailyRisk] = Field(description="The last risk of each of its last 90 scored days.")
    maintenance: list[WorkDone] = Field(
        description="Newest first: a year's, and older work that still counts."
    )


@router.get("/wagons")
async def list_wagons(
    live: LiveFleetDep,
    limit: Limit = 50,
    cursor: Cursor = None,
    q: Annotated[
        str, Query(max_length=200, description="A whole id, or part of one that has an alert.")
    ] = "",
) -> Ranking:
    """Latest scores, highest risk first."""
    if q.strip():
        return await _search(live, q, limit)
    positions = await live.fleet.ranked(limit + 1, position_of(cursor))
    (total,) = await live.fleet.count_from([0])
    return Ranking(
        items=await _rows(live, [wagon_id for _, wagon_id in positions[:limit]]),
        total=total,
        next=cursor_at(positions[-2]) if len(positions) > limit else None,
    )


@router.get("/wagons/{wagon_id:path}", responses=problems(404), response_model_exclude_unset=True)
async def read_wagon(live: LiveFleetDep, wagon_id: str) -> Wagon:
    """One wagon: its score and reasons, its alert, its risk over time and its maintenance."""
    found = await inspect(live, wagon_id, _describe)
    messages = await live.fleet.last_messages([found["wagon_id"]])
    return Wagon(**found, alert=messages[0]["data"] if messages else None)


@router.get("/wagon", responses=problems(404), response_model_exclude_unset=True)
async def read_wagon_by_query(live: LiveFleetDep, wagon_id: WagonId) -> Wagon:
    """The same, for an id that a path cannot carry, such as `..`."""
    return await read_wagon(live, wagon_id)


def _describe(wagon: Inspection) -> Json:
    assessment = wagon.assess()
    alert_state = wagon.alert_state
    past = None
    if alert_state and not alert_state.is_open:
        past = {
            "alert_id": alert_state.alert_id,
            "resolution": alert_state.resolution,
            "history": orjson.loads(alert_state.history),
        }
    return {
        "wagon_id": wagon.wagon_id,
        **{name: assessment[name] for name in ("as_of", "model_id", "horizon_days", "attributes")},
        **wagon.explain(wagon.scored.inputs.reported[0]),
        "assessment": assessment,
        "past_alert": past,
        "trail": wagon.trail(),
        "maintenance": wagon.maintenance(),
    }


async def _search(live: LiveFleet, typed: str, limit: int) -> Ranking:
    alerted = Selection(
        await live.open_alerts(), live.runtime.model.fleet, Choice(q=typed, order="risk")
    ).page(limit)
    candidates = {*spellings(live, typed), *(wagon_id for _, wagon_id in alerted)}
    rows = await _rows(live, list(candidates))
    items = rows[:limit]
    return Ranking(items=items, total=len(items), next=None)


async def _rows(live: LiveFleet, wagon_ids: list[str]) -> list[RankedWagon]:
    scores = await live.fleet.latest_scores(wagon_ids)
    scores.sort(key=lambda score: (score["risk"], score["wagon_id"]), reverse=True)
    return [RankedWagon(**score, top_reason=_top_reason(live, score)) for score in scores]


def _top_reason(live: LiveFleet, score: Json) -> str | None:
    wording = live.runtime.writer.wording
    names = live.runtime.model.fleet.feature_names
    shares = score["contributions"]
    name = max(shares, key=shares.get)
    base = score["base_log_odds"]
    # Until the fleet is rescored, a score may come from the model before.
    if shares[name] <= 0 or score["model_id"] != live.runtime.model.model_id:
        return None
    points = shares[name] * points_per_log_odds(base, base + sum(shares.values()))
    return wording.with_points(wording.fact(names.index(name), score["features"][name]), points)
