"""Changing the live model under running workers."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.adapters.kafka.control import broadcast
from wagonwatch.adapters.model_folder import CARD, open_model, read_files
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.adapters.redis.registry import Deployment, Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.card import ModelCard
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER, SECOND, to_iso
from wagonwatch_schemas.control import ModelChanged

_SAMPLE = 5000
_RACED = (
    "The live model was changed by someone else meanwhile. Look at `wagonwatch model list`, and try again."
)


class _Assessment(NamedTuple):
    """What one model makes of each wagon of a sample."""

    risks: np.ndarray
    is_high: np.ndarray
    top_reasons: list[str]


async def promote(settings: Settings, folder: Path, approve: Callable[[str], bool]) -> str | None:
    """`approve` is shown how the fleet would shift. Returns the id of the model that went live."""
    files = read_files(folder)
    model = open_model(files, str(folder))
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        old = await registry.require()
        new = old.with_live(model, real_time())
        try:
            live = await registry.load_model(old.model_id)
        except UserError as error:
            comparison = str(error)
        else:
            sample = await FleetView(client, registry.keys, old).sample(_SAMPLE)
            comparison = compare_models(live, model, new, sample)
        if not approve(comparison):
            return None
        await registry.store_model(model, files)
        return await _make_live(settings, registry, new)


async def roll_back(settings: Settings) -> str:
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        old = await registry.require()
        if len(old.rollouts) < 2:
            raise UserError(f"There is no earlier model to return to: {old.model_id} is the first.")
        earlier = old.model_copy(update={"rollouts": old.rollouts[:-1]})
        model = await registry.load_model(earlier.model_id)
        # It is the last rollout already, so no time is recorded.
        return await _make_live(settings, registry, earlier.with_live(model, now=0))


async def list_models(settings: Settings) -> list[str]:
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        lines = [f"{'':5}{'model':<18}{'promoted':<22}{'kind':<10}{'features':<10}trained until"]
        for age, rollout in enumerate(reversed((await registry.require()).rollouts)):
            saved = await client.hget(registry.keys.model(rollout.model_id), CARD)
            card = ModelCard.model_validate_json(saved) if saved else None
            about = (
                f"{card.kind:<10}{len(card.inputs):<10}{card.trained_until or ''}" if card else "(missing)"
            )
            promoted = to_iso(rollout.at // SECOND * SECOND)
            lines.append(f"{'' if age else 'live':5}{rollout.model_id:<18}{promoted:<22}{about}")
    return lines


async def _make_live(settings: Settings, registry: Registry, deployment: Deployment) -> str:
    async with open_broker(settings) as broker:
        if not await registry.replace(deployment):
            raise UserError(_RACED)
        await broadcast(broker, ModelChanged(model_id=deployment.model_id))
    return deployment.model_id


def compare_models(live: RiskModel, candidate: RiskModel, deployment: Deployment, states: WagonStates) -> str:
    old = _assess(live, deployment, states)
    new = _assess(candidate, deployment, states)
    if not len(old.risks):
        return "No wagon has been scored yet, so there is nothing to compare."
    moves = 100 * np.abs(new.risks - old.risks)
    changed = sum(before != after for before, after in zip(old.top_reasons, new.top_reasons, strict=True))
    old_reasons = Counter(old.top_reasons)
    new_reasons = Counter(new.top_reasons)
    rows = [
        (f"On {len(old.risks):,} live wagons", live.model_id, candidate.model_id),
        ("Mean risk", f"{old.risks.mean():.1%}", f"{new.risks.mean():.1%}"),
        ("Alerts raised at", *(f"{model.card.thresholds.raise_at:.1%}" for model in (live, candidate))),
        ("Wagons at or over it", f"{old.is_high.sum():,}", f"{new.is_high.sum():,}"),
    ]
    for name, _ in (old_reasons + new_reasons).most_common(5):
        rows.append((f"Top reason {name}", f"{old_reasons[name]:,}", f"{new_reasons[name]:,}"))
    width = max(len(row[0]) for row in rows)
    return "\n".join(
        [
            *(f"{name:<{width}}  {before:>16}  {after:>16}" for name, before, after in rows),
            f"Risks move by {moves.mean():.1f} points on average, and by {moves.max():.1f} at most.",
            f"{(new.is_high & ~old.is_high).sum():,} wagons rise over the threshold "
            f"and {(old.is_high & ~new.is_high).sum():,} fall under it.",
            f"The top reason changes for {changed:,} wagons.",
        ]
    )


def _assess(model: RiskModel, deployment: Deployment, states: WagonStates) -> _Assessment:
    scoring = Scoring(model, deployment.layout, deployment.memos)
    inputs = scoring.read(
        states.records, make_steps(np.arange(len(states)), TICK, NEVER), scoring.no_events
    ).effective
    risks = model.risk(inputs)
    top_columns = model.explain(inputs).argmax(axis=1).tolist()
    top_reasons = [model.fleet.feature_names[column] for column in top_columns]
    return _Assessment(risks, risks >= model.card.thresholds.raise_at, top_reasons)
