"""Plotly figures of what the other endpoints give as data. Each answer maps names to figures."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from wagonwatch.adapters import charts
from wagonwatch.adapters.charts import Figure, Mark, Series
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.model.card import Thresholds
from wagonwatch.web.api.fleet import CohortName, members, read_fleet
from wagonwatch.web.api.outcomes import read_outcomes
from wagonwatch.web.api.wagons import Wagon, WagonId, read_wagon
from wagonwatch.web.api.what_if import Supposition, what_if
from wagonwatch.web.connections import LiveFleetDep
from wagonwatch.web.errors import problems
from wagonwatch.web.services.sample import Sampled

router = APIRouter(prefix="/figures", tags=["figures"])

Figures = dict[str, Figure]

_FEATURES = 12


@router.get("/wagon", responses=problems(404))
async def draw_wagon(
    live: LiveFleetDep,
    wagon_id: WagonId,
    of: Annotated[Literal["alert", "latest"], Query(description="With no open alert, the latest.")] = "alert",
) -> Figures:
    """`force`, `waterfall` and `trail`."""
    wagon = await read_wagon(live, wagon_id)
    limits = live.runtime.model.card.thresholds
    shown = (wagon.alert if wagon.alert and of == "alert" else wagon.assessment).model_dump()
    return {
        "force": charts.force(shown["reasons"], shown["base_risk"], shown["fleet_risk"]),
        "waterfall": _waterfall(shown, limits),
        "trail": _trail(wagon, limits),
    }


@router.post("/what-if", responses=problems(400, 404, 413))
async def draw_what_if(live: LiveFleetDep, given: Supposition) -> Figures:
    """`waterfall` and, for a `curve`, `ice`."""
    result = await what_if(live, given)
    limits = live.runtime.model.card.thresholds
    figures = {"waterfall": _waterfall(result.model_dump(), limits)}
    curve = result.curve
    if curve:
        figures["ice"] = charts.ice(
            curve.grid,
            curve.risks,
            current=None if curve.value is None else (curve.value, result.risk),
            x_title=f"{curve.label} ({curve.unit})" if curve.unit else curve.label,
            thresholds=[Mark(limits.raise_at, "alert")],
            height=290,
        )
    return figures


@router.get("/fleet")
async def draw_fleet(sample: Sampled, cohort: CohortName = None) -> Figures:
    """`distribution`, `importance` and `beeswarm`. None for a cohort with no wagon."""
    summary = await read_fleet(sample, cohort)
    rows = members(sample, cohort)
    if not summary.sampled:
        return {}
    spread = summary.distribution
    limits = sample.runtime.model.card.thresholds
    wording = sample.runtime.writer.wording
    return {
        "distribution": charts.histogram(
            spread.edges[:-1],
            counts=spread.wagons,
            bins=spread.edges,
            x_title="Risk of failure",
            y_title="Wagons (log scale)",
            percent=True,
            log_y=True,
            marks=[Mark(limits.raise_at, "alert"), Mark(limits.critical_at, "critical")],
        ),
        "importance": charts.importance(
            [row.label for row in summary.importance],
            [row.mean_absolute for row in summary.importance],
            top=_FEATURES + 3,
        ),
        "beeswarm": charts.beeswarm(
            wording.labels,
            sample.contributions[rows],
            sample.values[rows],
            categorical=[j for j, feature in enumerate(wording.features) if feature.is_category],
            top=_FEATURES,
        ),
    }


@router.get("/model")
async def draw_model(sample: Sampled) -> Figures:
    """`calibration`, in service and on the held-out period, if either is known."""
    curves = {
        "in service": [band.model_dump() for band in (await read_outcomes(sample)).calibration],
        "held out in training": sample.runtime.model.card.metrics.get("model", {}).get("calibration"),
    }
    series = [
        Series(name, [band["predicted"] for band in bands], [band["observed"] for band in bands])
        for name, bands in curves.items()
        if bands
    ]
    return {"calibration": charts.calibration(series)} if series else {}


def _waterfall(shown: Json, limits: Thresholds) -> Figure:
    return charts.waterfall(
        shown["reasons"], shown["base_risk"], shown["fleet_risk"], threshold=limits.raise_at
    )


def _trail(wagon: Wagon, limits: Thresholds) -> Figure:
    days = [point.day.isoformat() for point in wagon.trail]
    work_by_day: dict[str, list[str]] = {}
    for work in reversed(wagon.maintenance):
        day = work.time.date().isoformat()
        if day >= days[0]:
            work_by_day.setdefault(day, []).append(
                " ".join(filter(None, (work.component, work.kind, work.code)))
            )
    return charts.lines(
        [Series("risk", days, [point.risk for point in wagon.trail], "line" if len(days) > 20 else "both")],
        y_title="Risk of failure",
        percent_y=True,
        markers=[Mark(day, f"{day}: {', '.join(done)}") for day, done in work_by_day.items()],
        thresholds=[Mark(limits.raise_at, "alert")],
        height=260,
    )
