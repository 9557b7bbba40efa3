"""What all workers share: the layout of the state, the models, and which one is live."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import orjson
from pydantic import BaseModel

from wagonwatch.adapters.redis.client import Client, script
from wagonwatch.adapters.redis.keys import STATE_FORMAT, Keys
from wagonwatch.core.errors import UserError
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import RECORD_FORMAT

if TYPE_CHECKING:
    from wagonwatch.adapters.model_folder import ModelFiles
    from wagonwatch.core.model.risk_model import RiskModel

Clock = Literal["wall", "events"]
# The command that made a model live. Format 1 did not keep it, and gives "promote" for all.
Cause = Literal["run", "promote", "retrain", "backfill", "rollback"]


class Rollout(BaseModel):
    model_id: str
    at: int
    cause: Cause = "promote"


class RacedError(UserError):
    """Someone else has changed the live model since it was looked at."""


class Deployment(BaseModel):
    format: int = STATE_FORMAT
    partitions: int
    layout: Layout
    # The features that have a row in each record's memory. The list only grows.
    memos: list[str]
    # The last is live, and a rollback returns to the one before.
    rollouts: list[Rollout]
    # Every change of the live model, oldest first. It is empty until the first, so read `history`.
    changes: list[Rollout] = []
    # The model that `run` was last started with.
    launched: str | None = None
    clock: Clock | None = None
    # Some of the state came from an export, and was never in Kafka.
    backfilled: bool = False
    # When the state was last rebuilt, if ever.
    built_at: int = 0
    # Kafka's id of each input topic. Offsets mean nothing in a topic that has been made anew.
    topic_ids: dict[str, str] = {}

    @classmethod
    def first(cls, model: "RiskModel", partitions: int, now: int, cause: Cause = "run") -> "Deployment":
        rollouts = [Rollout(model_id=model.model_id, at=now, cause=cause)]
        return cls(
            partitions=partitions, layout=model.fleet.layout, memos=model.extend_memos([]), rollouts=rollouts
        )

    @property
    def model_id(self) -> str:
        return self.rollouts[-1].model_id

    @property
    def earlier_model_id(self) -> str | None:
        """The model that a rollback returns to."""
        return self.rollouts[-2].model_id if len(self.rollouts) > 1 else None

    @property
    def history(self) -> list[Rollout]:
        """Every promotion and rollback, oldest first. Format 1 kept only the promotions that stood."""
        return self.changes or self.rollouts

    def upgraded(self) -> "Deployment":
        """Store this before writing any record, so that workers of an earlier release stop."""
        layout = self.layout.model_copy(update={"format": RECORD_FORMAT})
        return self.model_copy(update={"format": STATE_FORMAT, "layout": layout})

    def with_past_of(self, other: "Deployment") -> "Deployment":
        """With the other's live model and its history of models."""
        return self.model_copy(update={"rollouts": other.rollouts, "changes": other.changes})

    def check_fit(self, model: "RiskModel", command: str = "model promote MODEL") -> None:
        if gaps := self.layout.lacks(model.fleet.layout):
            raise UserError(
                f"Model {model.model_id} needs state that the workers do not hold: {'; '.join(gaps)}. "
                f"Run `wagonwatch {command} --data DATA` with the archive or a fresh export: it builds that "
                "state as `wagonwatch backfill` does. The workers can keep running."
            )

    def check_live(self, model_id: str) -> None:
        """Refuse to go on if `model_id`, on which a decision rested, is no longer live."""
        if self.model_id != model_id:
            raise RacedError(
                f"Someone else made model {self.model_id} live meanwhile, in place of {model_id}. "
                "It stays live. Look at `wagonwatch model list`, and try again."
            )

    def with_live(self, model: "RiskModel", now: int, cause: Cause = "run") -> "Deployment":
        """For a rollback, `model` must be the earlier one."""
        self.check_fit(model)
        changed = self.model_copy(update={"memos": model.extend_memos(self.memos)})
        if model.model_id != self.model_id:
            change = Rollout(model_id=model.model_id, at=now, cause=cause)
            changed.changes = [*self.history, change]
            changed.rollouts = self.rollouts[:-1] if cause == "rollback" else [*self.rollouts, change]
        return changed


class Registry:
    def __init__(self, client: Client, keys: Keys) -> None:
        self.client = client
        self.keys = keys
        self._swap = script(client, "swap")
        self._saved = b""
        self._deployment: Deployment | None = None

    async def read(self) -> Deployment | None:
        saved = await self.client.get(self.keys.deployment) or b""
        if saved != self._saved:
            document = orjson.loads(saved) if saved else None
            if document and (
                document["format"] > STATE_FORMAT or document["layout"]["format"] > RECORD_FORMAT
            ):
                raise UserError("The state in Redis was written by a later Wagonwatch. Upgrade this one.")
            self._deployment = Deployment.model_validate(document) if document else None
            self._saved = saved
        return self._deployment

    async def require(self) -> Deployment:
        if deployment := await self.read():
            return deployment
        raise UserError(
            f"Redis holds no state under the prefix {self.keys.prefix}. Start a worker with `wagonwatch run`."
        )

    async def replace(self, deployment: Deployment) -> bool:
        """Write it, unless someone else has written since our last `read`."""
        return bool(await self._swap([self.keys.deployment], [self._saved, deployment.model_dump_json()]))

    async def update(self, change: Callable[[Deployment], Deployment]) -> None:
        """Apply `change` to what is stored, again if someone else writes meanwhile."""
        while not await self.replace(change(await self.require())):
            pass

    async def store_model(self, model: "RiskModel", files: "ModelFiles") -> None:
        await self.client.hset(self.keys.model(model.model_id), mapping=files)

    async def model_files(self, model_id: str) -> "ModelFiles":
        return {
            name.decode(): data
            for name, data in (await self.client.hgetall(self.keys.model(model_id))).items()
        }

    async def load_model(self, model_id: str) -> "RiskModel":
        # Most commands only ask which model is live, and should not wait for Numba.
        from wagonwatch.adapters.model_folder import open_model

        return await asyncio.to_thread(open_model, await self.model_files(model_id), f"Redis ({model_id})")
