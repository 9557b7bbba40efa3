"""A random sample of the live fleet, which stands for all of it at a cost that does not grow."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

import numpy as np
from fastapi import Depends, Query, Request
from numpy.typing import NDArray
from pydantic import AwareDatetime, BaseModel

from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch.web.connections import LiveFleet, LiveFleetDep
from wagonwatch.web.errors import UnavailableError

_WAGONS = 2000
_KEPT_FOR = timedelta(seconds=30)


class Sampling(BaseModel):
    wagons: int
    fleet: int
    drawn_at: AwareDatetime


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each wagon, on the data as reported."""

    live: LiveFleet
    about: Sampling
    states: WagonStates
    slots: list[int]
    values: Floats
    risks: Floats
    contributions: Floats
    # "" where a wagon has none.
    attributes: dict[str, NDArray[np.str_]]

    @property
    def runtime(self) -> ModelRuntime:
        return self.live.runtime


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
    rows = [live.runtime.writer.attributes(states[slot], states.categories) for slot in slots]
    return Sample(
        live=live,
        about=Sampling(wagons=len(slots), fleet=size, drawn_at=datetime.now(UTC)),
        states=states,
        slots=slots,
        values=values,
        risks=model.risk(values),
        contributions=model.explain(values),
        attributes={name: np.array([row[name] or "" for row in rows], str) for name in live.attributes},
    )


async def _sample(
    request: Request,
    live: LiveFleetDep,
    fresh: Annotated[
        bool, Query(description="Draw a new sample, though the last is under 30 s old.")
    ] = False,
) -> Sample:
    sampler: Sampler = request.app.state.sampler
    return await sampler.draw(live, fresh)


Sampled = Annotated[Sample, Depends(_sample)]
