"""The fleet as a whole, or one cohort of it: how risk is spread, and what drives it."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from wagonwatch.core.events.batch import Floats
from wagonwatch.web.services.sample import Sample, Sampled, Sampling
from wagonwatch.web.services.selection import Mask, Pair, split_pair

router = APIRouter(tags=["fleet"])

CohortName = Annotated[Pair | None, Query(description="As `depot:Lyon`. By default, the whole fleet.")]

_BINS = 50
# A fleet whose failures are rare would otherwise fill only the first bins.
_REACHES = (0.05, 0.1, 0.25, 0.5, 1)
_COHORTS = 30


class Distribution(BaseModel):
    exact: bool = Field(description="Counted over every wagon. If not, over the sample.")
    edges: list[float]
    wagons: list[int]
    over_threshold: int


class Importance(BaseModel):
    feature: str
    label: str
    mean_absolute: float = Field(description="The mean absolute contribution, in log-odds.")
    mean: float


class Cohort(BaseModel):
    value: str
    sampled: int
    mean_risk: float
    share_over_threshold: float
    top_reason: str | None = Field(
        description="The feature that raises it most above the fleet, if any does."
    )


class FleetSummary(BaseModel):
    """All but an exact `distribution` comes from the sample."""

    sample: Sampling
    sampled: int = Field(description="The sample's wagons that are in the chosen cohort.")
    mean_risk: float | None
    distribution: Distribution
    importance: list[Importance]
    cohorts: dict[str, list[Cohort]] = Field(description="Each attribute's largest cohorts, riskiest first.")


def members(sample: Sample, cohort: str | None) -> Mask:
    if not cohort:
        return np.ones(len(sample.risks), bool)
    name, value = split_pair(cohort, list(sample.attributes))
    return sample.attributes[name] == value  # type: ignore[no-any-return]


@router.get("/fleet")
async def read_fleet(sample: Sampled, cohort: CohortName = None) -> FleetSummary:
    """The risk distribution, live global importance, and cohorts."""
    rows = members(sample, cohort)
    limits = sample.runtime.model.card.thresholds
    risks = sample.risks[rows]
    raise_at = limits.raise_at
    highest = risks.max(initial=limits.critical_at)
    highest = max([highest, *(risk for risk, _ in await sample.live.fleet.ranked(1))])
    edges = np.linspace(0, next(reach for reach in _REACHES if reach >= highest), _BINS + 1)
    if cohort:
        wagons, _ = np.histogram(risks, edges)
        over = int((risks >= raise_at).sum())
    else:
        over, *from_edge = await sample.live.fleet.count_from([raise_at, *edges[:-1].tolist()])
        # The counts are not of one instant, so a difference may dip under zero.
        wagons = np.maximum(-np.diff([*from_edge, 0]), 0)
    return FleetSummary(
        sample=sample.about,
        sampled=len(risks),
        mean_risk=risks.mean() if len(risks) else None,
        distribution=Distribution(
            exact=not cohort, edges=edges.tolist(), wagons=wagons.tolist(), over_threshold=over
        ),
        importance=_importance(sample, sample.contributions[rows]) if len(risks) else [],
        cohorts={name: _cohorts(sample, name) if sample.slots else [] for name in sample.attributes},
    )


def _importance(sample: Sample, contributions: Floats) -> list[Importance]:
    names = sample.runtime.model.fleet.feature_names
    labels = sample.runtime.writer.wording.labels
    sizes = np.abs(contributions).mean(axis=0)
    means = contributions.mean(axis=0)
    return [
        Importance(feature=names[j], label=labels[j], mean_absolute=sizes[j], mean=means[j])
        for j in np.argsort(-sizes, kind="stable")
    ]


def _cohorts(sample: Sample, attribute: str) -> list[Cohort]:
    values, codes, counts = np.unique(sample.attributes[attribute], return_inverse=True, return_counts=True)
    raise_at = sample.runtime.model.card.thresholds.raise_at
    usual = sample.contributions.mean(axis=0)
    labels = sample.runtime.writer.wording.labels
    found = []
    for code in np.argsort(-counts, kind="stable")[:_COHORTS]:
        risks = sample.risks[codes == code]
        excess = sample.contributions[codes == code].mean(axis=0) - usual
        found.append(
            Cohort(
                value=values[code],
                sampled=len(risks),
                mean_risk=risks.mean(),
                share_over_threshold=(risks >= raise_at).mean(),
                top_reason=labels[excess.argmax()] if excess.max() > 1e-9 else None,
            )
        )
    return sorted(found, key=lambda cohort: -cohort.mean_risk)
