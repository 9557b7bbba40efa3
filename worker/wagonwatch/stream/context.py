"""What a worker's partitions share: its connections, its options and the live model."""

import asyncio
import logging
import os
import socket
from dataclasses import dataclass
from typing import NamedTuple

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker, input_ids
from wagonwatch.adapters.model_folder import ModelFiles
from wagonwatch.adapters.redis.alert_stream import DEFAULT_LENGTH
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.launches import Launches
from wagonwatch.adapters.redis.partition_store import REBUILD
from wagonwatch.adapters.redis.registry import Clock, Deployment, Registry
from wagonwatch.core.errors import UserError
from wagonwatch.core.languages import Language
from wagonwatch.core.model.card import CARD
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.layout import REMEMBERED
from wagonwatch.stream import metrics
from wagonwatch.stream.partition.admission import MAX_WAGONS
from wagonwatch.stream.scheduling import AlertPriority, BatchSlots

log = logging.getLogger("wagonwatch.worker")

EMPTIED = (
    "Redis holds no state, but the output topics show that workers have run before. Starting afresh would "
    f"forget the fleet's history and its open alerts. Check WAGONWATCH_REDIS. If the state is lost: {REBUILD}"
)


@dataclass(frozen=True)
class Options:
    clock: Clock = "wall"
    language: Language | None = None
    remember: int = REMEMBERED
    max_wagons: int = MAX_WAGONS
    stream_length: int = DEFAULT_LENGTH
    session_seconds: float = 10
    stall_seconds: float = 60
    host: str = "127.0.0.1"
    port: int = 0


class _Deferred(NamedTuple):
    """A model that `run` was given, and what it found in the deployment."""

    model: RiskModel
    launched: str | None
    live: str


class WorkerContext:
    def __init__(self, broker: Broker, client: Client, options: Options) -> None:
        self.broker = broker
        self.client = client
        self.options = options
        self.keys = Keys(broker.settings.prefix)
        self.registry = Registry(client, self.keys)
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self.launches = Launches(client, self.keys, self.name)
        self._given_model_id: str
        self._deferred: _Deferred | None = None
        # Partitions take turns at the daily rescoring, so that live events never wait behind them all.
        self.rescoring_partition: int | None = None
        self.alert_priority = AlertPriority()
        self.batch_slots = BatchSlots()
        self._refreshing = asyncio.Lock()
        # The last live model that could not be loaded, so that it is logged once.
        self._unusable_model_id: str | None = None
        self._topic_ids: dict[str, str] = {}
        self.built_at = 0
        self.runtime: ModelRuntime

    async def launch(self, model: RiskModel, files: ModelFiles) -> None:
        """A model other than the last that `run` was given goes live. Otherwise the live one stays.

        But a model that has been here before waits until the workers that were given the last one have gone.
        So an old worker that restarts during a rolling deploy changes nothing, and undoing a deploy works.
        """
        is_known = await self.client.hexists(self.keys.model(model.model_id), CARD)
        await self.registry.store_model(model, files)
        self._given_model_id = model.model_id
        await self.launches.enter(model.model_id)
        await self.identify_topics()
        while True:
            old = await self.registry.read()
            if old is None and await self.has_published(*range(self.broker.partitions)):
                if await self.registry.read():
                    continue  # Another worker has just started, and published.
                raise UserError(EMPTIED)
            new = old.upgraded() if old else Deployment.first(model, self.broker.partitions, real_time())
            self._check_deployment(new)
            self._deferred = None
            if new.launched != model.model_id:
                if is_known and new.launched in await self.launches.model_ids():
                    new.check_fit(model)
                    self._deferred = _Deferred(model, new.launched, new.model_id)
                else:
                    new = new.with_live(model, real_time()).model_copy(update={"launched": model.model_id})
            new = new.model_copy(update={"clock": self.options.clock})
            new.topic_ids = self._topic_ids | new.topic_ids
            if new == old or await self.registry.replace(new):
                break
        if new.model_id != model.model_id:
            log.warning(f"Serving model {new.model_id}, which was made live after {model.model_id}.")
            model = await self.registry.load_model(new.model_id)
        self._use_model(model, new)

    async def renew_launch(self) -> None:
        """Say that this worker still runs, and make its model live if that was only waiting for others."""
        await self.launches.enter(self._given_model_id)
        deferred = self._deferred
        if deferred is None or deferred.launched in await self.launches.model_ids():
            return
        async with self._refreshing:
            deployment = await self.registry.read()
            if deployment is None or deployment.launched != deferred.launched:
                self._deferred = None
                return
            # A promotion, rollback or backfill since this worker started is the later word.
            if deployment.model_id == deferred.live:
                deployment = deployment.with_live(deferred.model, real_time())
            await self.registry.replace(deployment.model_copy(update={"launched": self._given_model_id}))

    async def refresh(self) -> None:
        """Follow a change of the live model, or of the layout after a backfill."""
        async with self._refreshing:
            deployment = await self.registry.read()
            if deployment is None:
                raise UserError(EMPTIED)
            if self._remade_topics(deployment):
                await self.identify_topics()  # A rebuild may have seen the new topic before we did.
            self._check_deployment(deployment)
            self.built_at = deployment.built_at
            if deployment.clock is None:  # A backfill leaves the choice to the workers.
                await self.registry.replace(deployment.model_copy(update={"clock": self.options.clock}))
            scoring = self.runtime.scoring
            same_state = (
                deployment.layout == scoring.layout
                and deployment.memos[: len(scoring.memos)] == scoring.memos
            )
            if same_state and deployment.model_id == scoring.model.model_id:
                return
            try:
                self._use_model(await self.registry.load_model(deployment.model_id), deployment)
            except UserError as error:
                if not same_state:
                    raise
                if self._unusable_model_id != deployment.model_id:
                    log.error(f"{error} Still serving model {scoring.model.model_id}.")
                self._unusable_model_id = deployment.model_id

    async def identify_topics(self) -> None:
        self._topic_ids |= await asyncio.to_thread(input_ids, self.broker.settings)

    async def has_published(self, *partitions: int) -> bool:
        names = self.broker.names
        return any(
            await self.broker.ends([(topic, p) for topic in (names.alerts, names.scores) for p in partitions])
        )

    def _remade_topics(self, deployment: Deployment) -> list[str]:
        return [
            topic for topic, old in deployment.topic_ids.items() if self._topic_ids.get(topic, old) != old
        ]

    def _check_deployment(self, deployment: Deployment) -> None:
        if deployment.partitions != self.broker.partitions:
            raise UserError(
                f"The topics have {self.broker.partitions} partitions, but the state in Redis is spread over "
                f"{deployment.partitions}, so wagons would be parted from their history. {REBUILD}"
            )
        if remade := self._remade_topics(deployment):
            raise UserError(
                f"The topic {remade[0]} was made anew, so the state's offsets no longer match it. {REBUILD}"
            )
        if deployment.clock == "wall" and self.options.clock == "events":
            raise UserError(
                "This state has run on the wall clock, and a wagon's clock never goes back. "
                "Leave out `--clock events`, or use another --prefix."
            )

    def _use_model(self, model: RiskModel, deployment: Deployment) -> None:
        self.runtime = ModelRuntime(
            model, deployment.layout, deployment.memos, self.options.remember, self.options.language
        )
        metrics.MODEL.info({"model_id": model.model_id, "kind": model.card.kind})
        log.info("Model is live.", extra={"model_id": model.model_id})
