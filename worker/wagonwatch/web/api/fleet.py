"""The fleet as a whole, or one cohort of it: how risk is spread, and what drives it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, Field

from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.events.batch import Floats
from wagonwatch.web.services.census import Census, CensusTaker
from wagonwatch.web.services.sample import Explained, Fresh, Sample, Sampled, Sampling, WordingDep
from wagonwatch.web.services.selection import Pair, split_pair

router = APIRouter(tags=["fleet"])

CohortName = Annotated[Pair | None, Query(description="As `depot:Lyon`. By default, the whole fleet.")]

_BINS = 50
# A fleet whose failures are rare would otherwise fill only the first bins.
_REACHES = (0.05, 0.1, 0.25, 0.5, 1)
_COHORTS = 200
# With fewer of its wagons in the sample, a cohort's top reason would be that of one or two wagons.
_ENOUGH_SAMPLED = 5


class Distribution(BaseModel):
    exact: bool = Field(True, description="Always true: it is counted over every wagon.")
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
    wagons: int
    sampled: int = Field(description="Those in the fleet's sample, which gives `top_reason`.")
    mean_risk: float
    share_over_threshold: float
    top_reason: str | None = Field(
        description="The feature that raises it most above the fleet, if any does and enough were sampled."
    )


class FleetSummary(BaseModel):
    """Counts and risks are over every wagon. Contributions come from a sample."""

    sample: Sampling
    wagons: int = Field(description="In service, in the chosen cohort.")
    sampled: int = Field(description="Those of them that give `importance`.")
    mean_risk: float | None
    expected_failures: float = Field(description="Among them, within the horizon.")
    distribution: Distribution
    importance: list[Importance]
    cohorts: dict[str, list[Cohort]] = Field(
        description=f"Each attribute's {_COHORTS} largest cohorts and the chosen one, riskiest first."
    )
    cohort_counts: dict[str, int] = Field(description="How many cohorts each attribute has in all.")


@dataclass(frozen=True)
class Members:
    """The wagons of the chosen cohort, within their fleet."""

    sample: Sample
    census: Census
    # An attribute and its value, or None for the whole fleet.
    cohort: tuple[str, str] | None
    risks: Floats
    explained: Explained


async def _members(
    request: Request, sample: Sampled, cohort: CohortName = None, fresh: Fresh = False
) -> Members:
    taker: CensusTaker = request.app.state.census
    census = await taker.take(sample.live, fresh)
    if not cohort:
        return Members(sample, census, None, census.risks, Explained(sample.values, sample.contributions))
    name, value = split_pair(cohort, sample.live.attributes)
    values, codes = census.attributes[name]
    rows = np.flatnonzero(np.array([own == value for own in values], bool)[codes])
    # The fleet's sample may hold few wagons of a small cohort, or none.
    wagon_ids = (census.wagon_ids[row].decode() for row in rows)
    explained = await sample.derive(cohort, lambda: sample.explain_some(list(wagon_ids)))
    return Members(sample, census, (name, value), census.risks[rows], explained)


MembersDep = Annotated[Members, Depends(_members)]


@router.get("/fleet")
async def read_fleet(members: MembersDep, wording: WordingDep) -> FleetSummary:
    """The risk distribution, live global importance, and cohorts."""
    risks = members.risks
    attributes = members.census.attributes
    return FleetSummary(
        sample=members.sample.about,
        wagons=len(risks),
        sampled=len(members.explained.values),
        mean_risk=risks.mean() if len(risks) else None,
        expected_failures=risks.sum(),
        distribution=distribution(members),
        importance=importance(members, wording),
        cohorts={name: _cohorts(members, name, wording) for name in attributes},
        cohort_counts={name: len(column.values) for name, column in attributes.items()},
    )


def distribution(members: Members) -> Distribution:
    """Every cohort has the fleet's bins."""
    limits = members.sample.runtime.model.card.thresholds
    highest = members.census.risks.max(initial=limits.critical_at)
    edges = np.linspace(0, next(reach for reach in _REACHES if reach >= highest), _BINS + 1)
    wagons, _ = np.histogram(members.risks, edges)
    over = (members.risks >= limits.raise_at).sum()
    return Distribution(exact=True, edges=edges.tolist(), wagons=wagons.tolist(), over_threshold=over)


def importance(members: Members, wording: Wording) -> list[Importance]:
    contributions = members.explained.contributions
    if not len(contributions):
        return []
    sizes = np.abs(contributions).mean(axis=0)
    means = contributions.mean(axis=0)
    return [
        Importance(feature=wording.names[j], label=wording.labels[j], mean_absolute=sizes[j], mean=means[j])
        for j in np.argsort(-sizes, kind="stable")
    ]


def _cohorts(members: Members, attribute: str, wording: Wording) -> list[Cohort]:
    census = members.census
    sample = members.sample
    values, codes = census.attributes[attribute]
    counts = np.bincount(codes)
    risk_sums = np.bincount(codes, census.risks)
    over = np.bincount(codes, census.risks >= sample.runtime.model.card.thresholds.raise_at)
    usual = sample.contributions.sum(axis=0) / max(len(sample.slots), 1)
    found = []
    for rank, code in enumerate(np.argsort(-counts, kind="stable")):
        if rank >= _COHORTS and (attribute, values[code]) != members.cohort:
            continue
        contributions = sample.contributions[sample.attributes[attribute] == values[code]]
        top_reason = None
        if len(contributions) >= min(_ENOUGH_SAMPLED, counts[code]):
            excess = contributions.mean(axis=0) - usual
            top_reason = wording.labels[excess.argmax()] if excess.max() > 1e-9 else None
        found.append(
            Cohort(
                value=values[code],
                wagons=counts[code],
                sampled=len(contributions),
                mean_risk=risk_sums[code] / counts[code],
                share_over_threshold=over[code] / counts[code],
                top_reason=top_reason,
            )
        )
    return sorted(found, key=lambda cohort: -cohort.mean_risk)
