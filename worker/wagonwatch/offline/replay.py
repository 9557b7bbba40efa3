"""A history through the engine, as a worker on an `events` clock would take it with a tick each midnight."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from wagonwatch.adapters.files.data_folder import open_history
from wagonwatch.adapters.files.output import replacing
from wagonwatch.adapters.files.timeline import drop_far_future, encode_history
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.engine import Engine, EngineOutput
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import REFUSALS
from wagonwatch.core.languages import Language
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import FOREVER, NEVER, days_between, parse_time

_BATCH = 10_000


def replay(
    engine: Engine,
    events: Events,
    start: int = NEVER,
    end: int | None = None,
    on_progress: Callable[[float], None] = lambda _events: None,
) -> Iterator[EngineOutput]:
    """`events` are in the order in which they became known. Before `start` there is no alert and no tick."""
    known = np.ascontiguousarray(events.rows["known"])
    timed = known[known != NEVER]
    ticks: list[int] = []
    if len(timed):
        ticks = [*days_between(max(int(timed[0]), start), int(timed[-1]) if end is None else end)]
        ticks = sorted({*ticks, *(moment for moment in (start, end) if moment not in (None, NEVER))})
    refused: Counter[int] = Counter()
    done, now, engine.alerts_suspended = 0, NEVER, start != NEVER
    for tick in [*ticks, FOREVER] if end is None else ticks:
        due = int(known.searchsorted(tick, "right"))
        order = _by_wagon(engine, events, due) if engine.alerts_suspended else np.arange(done, due)
        for first in range(0, len(order), _BATCH):
            outcomes = engine.process(events.take(order[first : first + _BATCH]), now)
            refused.update(outcomes[np.isin(outcomes, list(REFUSALS))].tolist())
            on_progress(len(outcomes))
            yield engine.take()
        done, now, engine.alerts_suspended = due, tick, False
        for first in range(0, len(engine.states) if tick != FOREVER else 0, _BATCH):
            engine.rescore(np.arange(first, min(first + _BATCH, len(engine.states))), tick)
            yield engine.take()
    for outcome, count in refused.items():
        notice(f"{count:,} events would have been dead letters. Of each: {REFUSALS[outcome]}")


def _by_wagon(engine: Engine, events: Events, end: int) -> Ints:
    """With no alerts, only each wagon's own order counts. This one keeps its record in the CPU's caches."""
    wagons = events.rows["wagon"][:end]
    # They still get their slots by arrival, which is the order of a tick's alerts.
    arrivals = pl.Series(wagons).unique(maintain_order=True)
    engine.states.slots_for([events.wagon_ids[wagon] for wagon in arrivals])
    return np.argsort(wagons, kind="stable")


def write_replay(
    data: Path, folder: Path, out: Path, start: str | None, end: str | None, language: Language | None
) -> int:
    model = load_model(folder)
    zone = model.fleet.conventions.zone
    span = (parse_time(start, zone) if start else NEVER, parse_time(end, zone) if end else None)
    events, count = drop_far_future(encode_history(open_history(data, model.fleet), model.fleet)), 0
    with replacing(out) as file, progress("Replaying", len(events)) as advance:
        for output in replay(Engine(ModelRuntime(model, language=language)), events, *span, advance):
            file.writelines(message.body + b"\n" for message in output.messages)
            count += len(output.messages)
    return count
