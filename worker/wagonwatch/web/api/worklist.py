"""The open alerts: a page at a time, or as a spreadsheet."""

import codecs
from collections.abc import AsyncIterator
from typing import Annotated, Any

import numpy as np
import orjson
import polars as pl
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from wagonwatch.adapters.files import csv_bytes
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.web.api.events import newest_event
from wagonwatch.web.connections import LiveFleet, LiveFleetDep
from wagonwatch.web.paging import Cursor, Limit, Next, cursor_at, position_of
from wagonwatch.web.services.selection import Choice, Counts, Plan, Selection, avoidable_costs
from wagonwatch_schemas.alerts import AlertData

router = APIRouter(tags=["alerts"])

_ROWS_AT_ONCE = 250
_CSV_REASONS = 3


class PagedChoice(Choice):
    limit: Limit = 50
    cursor: Cursor = None
    reasons: int | None = Field(None, ge=0, description="Keep only this many, of those that raise the risk.")


class OpenAlert(AlertData):
    """The `data` of the alert's last message, and what a planner needs beside it."""

    work: str | None = Field(description="The first action's work orders, in words.")
    avoidable_cost: float | None = Field(description="Null if costs are not set, or no work helps.")
    planned: bool = Field(description="Whether it gets one of the `slots`.")


class Worklist(BaseModel):
    items: list[OpenAlert]
    total: int = Field(description="How many alerts pass the filters.")
    next: Next
    plan: Plan | None
    counts: Counts
    facets: dict[str, dict[str, int]] = Field(description="For each attribute, alerts by value.")
    last_event_id: str = Field(description="Follow `/api/events` from here, and no change is missed.")


@router.get("/alerts", response_model=Worklist)
async def list_alerts(live: LiveFleetDep, choice: Annotated[PagedChoice, Query()]) -> Response:
    """The worklist, by default the most urgent first."""
    # Asked first: a change reaches the worklist before it reaches the stream.
    last_event_id = await newest_event(live.connections)
    selection = Selection(await live.open_alerts(), live.runtime.model.fleet, choice)
    positions = selection.page(choice.limit + 1, position_of(choice.cursor))
    planned, plan = selection.plan()
    page = {
        "total": int(np.count_nonzero(selection.chosen)),
        "next": cursor_at(positions[-2]) if len(positions) > choice.limit else None,
        "plan": plan and plan.model_dump(),
        "counts": selection.counts().model_dump(),
        "facets": selection.facets(),
        "last_event_id": last_event_id,
    }
    items = await _alerts(live, [wagon_id for _, wagon_id in positions[: choice.limit]], choice.reasons)
    for item in items:
        item["planned"] = item["wagon_id"] in planned
    # The workers wrote these to the schema, and checking them again would take longer than all the rest.
    return Response(orjson.dumps({"items": items, **page}), media_type="application/json")


@router.get("/alerts.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
async def export_alerts(live: LiveFleetDep, choice: Annotated[Choice, Query()]) -> StreamingResponse:
    """Every alert that passes the filters or, with `slots`, the plan."""
    selection = Selection(await live.open_alerts(), live.runtime.model.fleet, choice)
    if choice.slots:
        wagon_ids, _ = selection.plan()
    else:
        wagon_ids = [wagon_id for _, wagon_id in selection.page(len(selection.used))]

    async def lines() -> AsyncIterator[bytes]:
        header = csv_bytes(_table([], live.attributes))
        # Without the byte order mark, Excel reads accents in the machine's own code page.
        yield codecs.BOM_UTF8 + header
        for first in range(0, len(wagon_ids), _ROWS_AT_ONCE):
            alerts = await _alerts(live, wagon_ids[first : first + _ROWS_AT_ONCE], _CSV_REASONS)
            yield csv_bytes(_table(alerts, live.attributes)).removeprefix(header)

    saved_as = {"Content-Disposition": 'attachment; filename="worklist.csv"'}
    return StreamingResponse(lines(), media_type="text/csv", headers=saved_as)


async def _alerts(live: LiveFleet, wagon_ids: list[str], reasons: int | None) -> list[Json]:
    alerts = [m["data"] for m in await live.fleet.last_messages(wagon_ids)]
    fleet = live.runtime.model.fleet
    for alert in alerts:
        work = alert["actions"][0] if alert["actions"] else {}
        saving = avoidable_costs(fleet, alert["risk"], work.get("risk", np.nan), work.get("cost", np.nan))
        alert["avoidable_cost"] = None if np.isnan(saving) else saving
        alert["work"] = work_name(live, work["work_orders"]) if work else None
        if reasons is not None:
            alert["reasons"] = [reason for reason in alert["reasons"] if reason["contribution"] > 0][:reasons]
    return alerts


def work_name(live: LiveFleet, orders: list[str]) -> str:
    """An alert may name the work orders of an earlier model."""
    recommender = live.runtime.writer.recommender
    return " + ".join(recommender.name([order]) if order in recommender.orders else order for order in orders)


def _table(alerts: list[Json], attributes: list[str]) -> pl.DataFrame:
    def first(items: list[Any], key: str) -> Any:
        return items[0][key] if items else None

    columns: dict[str, list[Any]] = {
        name: [alert[name] for alert in alerts] for name in ("wagon_id", "risk", "severity", "status", "work")
    }
    columns["work_cost"] = [first(alert["actions"], "cost") for alert in alerts]
    columns["risk_after_work"] = [first(alert["actions"], "risk") for alert in alerts]
    costs = [alert["avoidable_cost"] for alert in alerts]
    columns["avoidable_cost"] = [None if cost is None else round(cost, 2) for cost in costs]
    for i in range(_CSV_REASONS):
        columns[f"reason_{i + 1}"] = [first(alert["reasons"][i:], "text") for alert in alerts]
    columns["data_quality"] = [
        "; ".join(d["text"] for d in alert["data_quality"]) or None for alert in alerts
    ]
    columns["last_note"] = [
        first([entry for entry in reversed(alert["history"]) if entry.get("note")], "note")
        for alert in alerts
    ]
    columns |= {name: [alert[name] for alert in alerts] for name in ("raised_at", "as_of", "alert_id")}
    columns["triggers"] = [
        "; ".join(trigger["text"] for trigger in alert.get("triggers", [])) or None for alert in alerts
    ]
    for name in attributes:
        heading = f"attribute_{name}" if name in columns else name
        columns[heading] = [alert["attributes"].get(name) for alert in alerts]
    return pl.DataFrame(columns, strict=False)
