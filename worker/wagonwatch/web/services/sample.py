"""A random sample of the live fleet, which stands for all of it at a cost that does not grow."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from fastapi import Depends, Query, Request
from numpy.typing import NDArray
from pydantic import AwareDatetime, BaseModel

from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch.web.connections import LiveFleet, LiveFleetDep
from wagonwatch.web.errors import UnavailableError
from wagonwatch.web.language import AskedLanguageDep
from wagonwatch.web.services.rewording import writer_in

T = TypeVar("T")

_WAGONS = 2000
_KEPT_FOR = timedelta(seconds=30)


class Sampling(BaseModel):
    wagons: int
    fleet: int
    drawn_at: AwareDatetime


class Explained(NamedTuple):
    """A row for each of some wagons, and a column for each feature."""

    values: Floats
    contributions: Floats


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each wagon, on the data as reported."""

    live: LiveFleet
    about: Sampling
    states: WagonStates
    slots: list[int]
    values: Floats
    contributions: Floats
    # "" where a wagon has none.
    attributes: dict[str, NDArray[np.str_]]
    _derived: dict[str, Any] = field(default_factory=dict)
    _deriving: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def runtime(self) -> ModelRuntime:
        return self.live.runtime

    async def derive(self, name: str, make: Callable[[], Awaitable[T]]) -> T:
        """Work something out once for this sample. A page asks twice: for its figures, and for its charts."""
        async with self._deriving:
            if name not in self._derived:
                self._derived[name] = await make()
            found: T = self._derived[name]
            return found

    async def explain_some(self, wagon_ids: list[str]) -> Explained:
        """A sample of these wagons alone."""
        fleet = self.live.fleet
        by_store = defaultdict(list)
        for wagon_id in random.sample(wagon_ids, min(len(wagon_ids), _WAGONS)):
            by_store[fleet.store_of(wagon_id)].append(wagon_id)
        states = WagonStates(fleet.deployment.layout)
        try:
            for store, own in by_store.items():
                await store.load_records(states, own)
        except UserError as error:
            raise UnavailableError(str(error)) from None
        drawn = await self.live.connections.score(_score, self.live, states, len(wagon_ids))
        return Explained(drawn.values, drawn.contributions)


class Sampler:
    """Keeps the last sample a short while, so that a page's tables and charts agree."""

    def __init__(self) -> None:
        self._last: Sample | None = None
        self._drawing = asyncio.Lock()

    async def draw(self, live: LiveFleet, fresh: bool) -> Sample:
        async with self._drawing:
            (size,) = await live.fleet.count_from([0])
            if self._last and not fresh and _is_current(self._last, live, size):
                return self._last
            # Partitions differ in size, so asking for just the fleet's number would miss some.
            wanted = _WAGONS if size > _WAGONS else size * len(live.fleet.stores)
            try:
                states = await live.fleet.sample(wanted)
            except UserError as error:
                raise UnavailableError(str(error)) from None
            self._last = await live.connections.score(_score, live, states, size)
            return self._last


def _is_current(sample: Sample, live: LiveFleet, fleet_size: int) -> bool:
    recent = datetime.now(UTC) - sample.about.drawn_at < _KEPT_FOR
    # A fleet that is still being loaded outgrows its sample at once.
    outgrown = fleet_size > 1.1 * sample.about.fleet
    return sample.live is live and recent and not outgrown


def _score(live: LiveFleet, states: WagonStates, size: int) -> Sample:
    scoring = live.runtime.scoring
    model = live.runtime.model
    inputs = scoring.read(states.records, make_steps(np.arange(len(states)), TICK, NEVER), scoring.no_events)
    slots = inputs.scores["slot"].tolist()
    values = inputs.reported
    rows = [live.runtime.writer.assessor.attributes(states[slot], states.categories) for slot in slots]
    return Sample(
        live=live,
        about=Sampling(wagons=len(slots), fleet=size, drawn_at=datetime.now(UTC)),
        states=states,
        slots=slots,
        values=values,
        contributions=model.explain(values),
        attributes={name: np.array([row[name] or "" for row in rows], str) for name in live.attributes},
    )


Fresh = Annotated[bool, Query(description="Draw a new sample, though the last is under 30 s old.")]


async def _sample(request: Request, live: LiveFleetDep, fresh: Fresh = False) -> Sample:
    sampler: Sampler = request.app.state.sampler
    return await sampler.draw(live, fresh)


async def _wording(live: LiveFleetDep, language: AskedLanguageDep) -> Wording:
    """The features' labels in the reader's language, or else in the fleet's."""
    return writer_in(live.runtime, language).wording


Sampled = Annotated[Sample, Depends(_sample)]
WordingDep = Annotated[Wording, Depends(_wording)]
