"""What came of the scores once their horizons had closed, and of the alerts once they had ended."""

from collections import Counter, defaultdict
from datetime import date
from functools import lru_cache

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field

from wagonwatch.core.events.batch import read_label
from wagonwatch.core.events.rows import RENEWING_KINDS
from wagonwatch.core.model.calibration_bands import calibration_bands
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.state import record as rec
from wagonwatch.core.times import DAY, NEVER, parse_time, to_datetime
from wagonwatch.web.connections import LiveFleetDep
from wagonwatch.web.services.inspection import daily_risks
from wagonwatch.web.services.sample import Sample, Sampled, Sampling
from wagonwatch_schemas.alerts import Resolution
from wagonwatch_schemas.events import KINDS

router = APIRouter(tags=["model"])

_DAY = np.dtype([("wagon", "i8"), ("day", "i8"), ("risk", "f8"), ("failed", "?"), ("worked", "?")])
_RENEWING = np.array([kind in RENEWING_KINDS for kind in KINDS])


class Band(BaseModel):
    wagon_days: int
    wagons: int
    predicted: float
    observed: float


class Outcomes(BaseModel):
    """Over the sample's wagon-days after the end of training whose horizon has closed."""

    sample: Sampling
    first_day: date | None
    last_day: date | None
    wagon_days: int
    flagged: int = Field(description="Wagon-days at or over the alert threshold.")
    precision: float | None = Field(description="The share of those that a failure followed.")
    recall: float | None = Field(description="The share of days before a failure that were flagged.")
    worked_on: float | None = Field(description="The share of flagged days followed by work and no failure.")
    mean_risk: float | None
    failure_rate: float | None
    calibration: list[Band]


class ReasonFindings(BaseModel):
    feature: str | None
    label: str
    alerts: int
    findings: dict[str, int] = Field(description="Commonest first. Case and spacing are ignored.")


class Findings(BaseModel):
    endings: dict[Resolution, int] = Field(description="How the last 500 resolved alerts ended.")
    by_top_reason: list[ReasonFindings] = Field(description="Of the last 500 that an operator closed.")


@router.get("/model/outcomes")
async def read_outcomes(sample: Sampled) -> Outcomes:
    """Real precision and calibration, from each wagon's daily risks and its maintenance."""
    return await sample.live.connections.score(_measure, sample)


@router.get("/model/findings")
async def read_findings(live: LiveFleetDep) -> Findings:
    """What workshops found, by the alert's top reason when it was closed."""
    labels = dict(
        zip(live.runtime.model.fleet.feature_names, live.runtime.writer.wording.labels, strict=True)
    )
    found: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    spellings: dict[str, str] = {}
    for ending in await live.fleet.resolved_alerts(closed_only=True):
        text = " ".join((ending.finding or "").split())
        found[ending.top_reason][spellings.setdefault(text.casefold(), text)] += 1
    reasons = [
        ReasonFindings(
            feature=name,
            label=labels.get(name, name) if name else "no feature raised the risk",
            alerts=texts.total(),
            findings=dict(texts.most_common()),
        )
        for name, texts in found.items()
    ]
    return Findings(
        endings=Counter(ending.resolution for ending in await live.fleet.resolved_alerts(closed_only=False)),
        by_top_reason=sorted(reasons, key=lambda reason: -reason.alerts),
    )


# The model page asks twice: for the figures, and for the chart.
@lru_cache(maxsize=1)
def _measure(sample: Sample) -> Outcomes:
    model = sample.runtime.model
    # The model has seen what followed any earlier day.
    since = parse_time(model.card.trained_until) if model.card.trained_until else NEVER
    parts = [_closed_days(model, sample.states[slot], slot, since) for slot in sample.slots]
    days = np.frombuffer(b"".join(part.tobytes() for part in parts), _DAY)
    high = days["risk"] >= model.card.thresholds.raise_at
    bands = [days[band] for band in calibration_bands(days["risk"])]
    return Outcomes(
        sample=sample.about,
        first_day=to_datetime(days["day"].min() * DAY).date() if len(days) else None,
        last_day=to_datetime(days["day"].max() * DAY).date() if len(days) else None,
        wagon_days=len(days),
        flagged=high.sum(),
        precision=_mean(days["failed"][high]),
        recall=_mean(high[days["failed"]]),
        worked_on=_mean((days["worked"] & ~days["failed"])[high]),
        mean_risk=_mean(days["risk"]),
        failure_rate=_mean(days["failed"]),
        calibration=[
            Band(
                wagon_days=len(band),
                wagons=len(np.unique(band["wagon"])),
                predicted=band["risk"].mean(),
                observed=band["failed"].mean(),
            )
            for band in bands
        ],
    )


def _closed_days(model: RiskModel, record: rec.Record, slot: int, since: int) -> rec.Rows:
    """A wagon's scored days whose horizon has ended, each with what followed it.

    A day's risk is its last, at an hour that is not kept, so its horizon runs from the day's end.
    """
    label = model.fleet.label
    days, risks = daily_risks(record)
    starts = (days + 1) * DAY
    horizon = round(label.horizon_days * DAY)
    closed = (days * DAY >= since) & (starts + horizon <= rec.read_head(record)["clock"])
    found = np.zeros(closed.sum(), _DAY)
    starts = starts[closed]
    if not len(found):
        return found
    maintenance = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    maintenance = maintenance[(maintenance["cancelled"] == 0) & (maintenance["time"] >= starts[0])]
    failures = np.array(
        [label.matches(KINDS[w["kind"]], *read_label(w["label"])[:2]) for w in maintenance], bool
    )
    for name, which in (("failed", failures), ("worked", _RENEWING[maintenance["kind"]])):
        times = maintenance["time"][which]
        found[name] = times.searchsorted(starts + horizon) > times.searchsorted(starts)
    found["wagon"] = slot
    found["day"] = days[closed]
    found["risk"] = risks[closed]
    return found


def _mean(values: rec.Rows) -> float | None:
    return float(values.mean()) if len(values) else None
