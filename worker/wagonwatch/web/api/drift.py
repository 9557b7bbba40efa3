"""How far the live inputs, and what the model makes of them, have moved from training."""

import math

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field

from wagonwatch.core.events.batch import Floats
from wagonwatch.web.services.sample import Sample, Sampled, Sampling

router = APIRouter(tags=["model"])

# A distance counts once it is this large, and too large to come by chance once in a thousand looks.
_MATTERS = 0.2
_CHANCE = 0.001


class FeatureDrift(BaseModel):
    feature: str
    label: str
    training: str = Field(description="The median, or the commonest category, in words.")
    live: str
    training_missing: float
    live_missing: float
    input_distance: float = Field(description="From 0, alike, to 1, with nothing in common.")
    contribution_distance: float
    contribution_shift: float = Field(description="The change in its mean contribution, in log-odds.")
    drifted: bool


class Drift(BaseModel):
    sample: Sampling
    training_rows: int = Field(description="The size of the training sample that the model carries.")
    drifted_from: float | None = Field(description="The distance from which a feature counts as drifted.")
    features: list[FeatureDrift] = Field(description="Largest distance first.")


@router.get("/model/drift")
async def read_drift(sample: Sampled) -> Drift:
    """The sample of live wagons against the model's sample of its training rows."""
    return await sample.live.connections.score(_measure, sample)


def distance(before: Floats, after: Floats, is_category: bool = False) -> float:
    """The largest gap between cumulative shares (Kolmogorov-Smirnov) or, for a category, between shares.

    A missing value counts as a value, above all the others.
    """
    values, codes = np.unique(np.concatenate([before, after]), return_inverse=True)
    old, new = (
        np.bincount(part, minlength=len(values)) / len(part) for part in np.split(codes, [len(before)])
    )
    return float(np.abs(old - new if is_category else np.cumsum(old - new)).max())


def _measure(sample: Sample) -> Drift:
    background = sample.live.background
    model = sample.runtime.model
    wording = sample.runtime.writer.wording
    rows = 0 if background is None else len(background)
    if background is None or not rows or not sample.slots:
        return Drift(sample=sample.about, training_rows=rows, drifted_from=None, features=[])
    # The critical value of the two-sample Kolmogorov-Smirnov test.
    by_chance = math.sqrt(math.log(2 / _CHANCE) / 2 * (1 / rows + 1 / len(sample.slots)))
    limit = max(_MATTERS, by_chance)
    shares = model.explain(background)
    kinds = [feature.is_category for feature in wording.features]
    typical = [_typical(column, kind) for column, kind in zip(sample.values.T, kinds, strict=True)]
    usual = wording.values(typical, sample.states.categories)
    found = []
    for j, name in enumerate(model.fleet.feature_names):
        gap = distance(background[:, j], sample.values[:, j], kinds[j])
        effect = distance(shares[:, j], sample.contributions[:, j])
        found.append(
            FeatureDrift(
                feature=name,
                label=wording.labels[j],
                training=wording.value(j, wording.usual[j]),
                live=wording.value(j, usual[j]),
                training_missing=np.isnan(background[:, j]).mean(),
                live_missing=np.isnan(sample.values[:, j]).mean(),
                input_distance=gap,
                contribution_distance=effect,
                contribution_shift=sample.contributions[:, j].mean() - shares[:, j].mean(),
                drifted=max(gap, effect) >= limit,
            )
        )
    found.sort(key=lambda drift: -max(drift.input_distance, drift.contribution_distance))
    return Drift(sample=sample.about, training_rows=rows, drifted_from=limit, features=found)


def _typical(column: Floats, is_category: bool) -> float:
    given = column[~np.isnan(column)]
    if not len(given):
        return math.nan
    values, counts = np.unique(given, return_counts=True)
    return float(values[counts.argmax()] if is_category else np.quantile(given, 0.5, method="lower"))
