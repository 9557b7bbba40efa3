"""Changing the live model under running workers."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.data_folder import open_history
from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.adapters.kafka.control import broadcast
from wagonwatch.adapters.model_folder import load_model, open_model, read_files, write_model
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.adapters.redis.registry import Cause, Deployment, Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.admin.rebuild.run import rebuild
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.layout import REMEMBERED
from wagonwatch.offline.shift import SAMPLE, assess, assess_history, describe_shift, find_shift
from wagonwatch_schemas.control import ModelChanged


async def live_model(settings: Settings) -> RiskModel:
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        return await registry.load_model((await registry.require()).model_id)


async def export_live(settings: Settings, out: Path) -> str:
    """Write the live model's folder, and return its id."""
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        files = await registry.model_files((await registry.require()).model_id)
    model = open_model(files, "Redis")
    write_model(files, out)
    return model.model_id


async def promote(
    settings: Settings,
    folder: Path,
    approve: Callable[[str], bool],
    data: Path | None = None,
    runner: Runner | None = None,
) -> str | None:
    """`approve` is shown how the fleet would shift. Returns the id of the model that went live.

    `data` is read only if the model needs state that the workers lack.
    """
    model = load_model(folder)
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        deployment = await registry.require()
        gaps = deployment.layout.lacks(model.fleet.layout)
        if data is None:
            deployment.check_fit(model)
        try:
            live = await registry.load_model(deployment.model_id)
        except UserError as error:
            preview = str(error)  # A damaged model must not stand in the way of a good one.
        else:
            if data and gaps:
                preview = await asyncio.to_thread(_preview_on_history, live, model, data, runner)
            else:
                preview = await _preview_on_live_state(
                    live, model, FleetView(client, registry.keys, deployment)
                )
    if gaps:
        preview += f"\nPromoting it rebuilds the state from {data}, as the workers lack: {'; '.join(gaps)}."
    if not approve(preview):
        return None
    await make_live(settings, folder, deployment.model_id, "promote", data, runner)
    return model.model_id


async def _preview_on_live_state(live: RiskModel, model: RiskModel, fleet: FleetView) -> str:
    states = await fleet.sample(SAMPLE)
    memos = model.extend_memos(fleet.deployment.memos)
    old, new = (assess(Scoring(each, fleet.deployment.layout, memos), states) for each in (live, model))
    return describe_shift(find_shift(live, old, model, new), "live wagons")


def _preview_on_history(live: RiskModel, model: RiskModel, data: Path, runner: Runner | None) -> str:
    history = open_history(data, model.fleet, runner)
    old, new = (assess_history(each, to_timelines(history, each.fleet)) for each in (live, model))
    return describe_shift(find_shift(live, old, model, new), "wagons of the data")


async def make_live(
    settings: Settings,
    folder: Path,
    replaces: str,
    cause: Cause,
    data: Path | None,
    runner: Runner | None = None,
) -> None:
    """Raises `RacedError` unless the model `replaces` is still live. Lacking state comes from `data`."""
    files = read_files(folder)
    model = open_model(files, str(folder))
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        deployment = await registry.require()
        deployment.check_live(replaces)
        if data is None or not deployment.layout.lacks(model.fleet.layout):
            await registry.store_model(model, files)
            await _switch(settings, registry, model, replaces, cause)
            return
    await rebuild(
        settings, folder, data, REMEMBERED, accept_loss=False, replaces=replaces, cause=cause, runner=runner
    )


async def roll_back(settings: Settings, data: Path | None = None, runner: Runner | None = None) -> str:
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        deployment = await registry.require()
        if deployment.earlier_model_id is None:
            raise UserError(f"There is no earlier model to return to: {deployment.model_id} is the first.")
        model = await registry.load_model(deployment.earlier_model_id)
        files = await registry.model_files(model.model_id)
    if data is None:
        deployment.check_fit(model, "model rollback")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        write_model(files, folder)
        await make_live(settings, folder, deployment.model_id, "rollback", data, runner)
    return model.model_id


async def _switch(
    settings: Settings, registry: Registry, model: RiskModel, replaces: str, cause: Cause
) -> None:
    def change(deployment: Deployment) -> Deployment:
        deployment.check_live(replaces)
        return deployment.with_live(model, real_time(), cause)

    # Kafka is reached first, so that nothing changes if the workers cannot be told.
    async with open_broker(settings) as broker:
        await registry.update(change)
        await broadcast(broker, ModelChanged(model_id=model.model_id))
