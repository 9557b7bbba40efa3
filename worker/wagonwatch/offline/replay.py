"""A history through the engine, as a worker on an `events` clock would take it with a tick each midnight."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from wagonwatch.adapters.files.data_folder import open_history
from wagonwatch.adapters.files.output import replacing
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.adapters.shares.runner import Runner, share_progress
from wagonwatch.adapters.shares.runs import Runs
from wagonwatch.adapters.shares.timelines import dated_span, to_timelines
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.engine import Engine, EngineOutput
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import REFUSALS
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.languages import Language
from wagonwatch.core.lead_in import LeadIn
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import FOREVER, NEVER, days_between, parse_time
from wagonwatch.core.units.foresight import Foreseen, foresee
from wagonwatch.offline.fleet_units import FleetUnits

_BATCH = 10_000
_MESSAGES = pl.Schema({"as_of": pl.Int64(), "wagon_id": pl.String(), "body": pl.Binary()})
_ORDER = ("as_of", "wagon_id")


def replay(
    engine: Engine,
    events: Events,
    start: int = NEVER,
    end: int | None = None,
    span: tuple[int, int] | None = None,
    refused: Counter[int] | None = None,
    foreseen: list[Foreseen] | None = None,
) -> Iterator[EngineOutput]:
    """`events` are in the order in which they became known. Before `start` there is no alert and no tick.

    `engine` is new. For a share, `span` is the first and last time of the whole history, and `foreseen`
    has what the whole fleet shows of units. `refused` counts the dead letters.
    """
    engine.finds_units = False
    engine.states.unit_evidence.units = engine.runtime.model.card.units
    waiting = deque(foresee(engine.runtime.scoring, events) if foreseen is None else foreseen)
    known = np.ascontiguousarray(events.rows["known"])
    ticks = _tick_times(*(span or dated_span(events)), start, end)
    on_progress = share_progress(len(events))
    if end is None:
        # Not a tick: it only lets in the events after the last midnight.
        ticks.append(FOREVER)
    refused = Counter() if refused is None else refused
    done = 0
    now = NEVER

    def process(first: int, stop: int) -> Iterator[EngineOutput]:
        for row in range(first, stop, _BATCH):
            outcomes = engine.process(events.take(slice(row, min(row + _BATCH, stop))), now)
            _count_refused(outcomes, refused)
            on_progress(len(outcomes))
            yield engine.take()

    for tick in ticks:
        due = int(known.searchsorted(tick, "right"))
        found = []
        while waiting and waiting[0].known <= tick:
            found.append(waiting.popleft())
        if now == NEVER and start != NEVER:
            lead_in = LeadIn(engine, events.take(slice(due)), [own.finding for own in found])
            _count_refused(lead_in.run(on_progress), refused)
        else:
            for known_at, finding in found:
                yield from process(done, finding.row)
                done = finding.row
                engine.adopt(finding, max(now, known_at))
                yield engine.take()
            yield from process(done, due)
        done = due
        now = tick
        if tick != FOREVER:
            for slots in _batches(np.arange(len(engine.states))):
                engine.rescore(slots, tick)
                yield engine.take()


def _count_refused(outcomes: Rows, refused: Counter[int]) -> None:
    counts = np.bincount(outcomes).tolist()
    refused.update({outcome: count for outcome, count in enumerate(counts) if count and outcome in REFUSALS})


def report_refused(refused: Counter[int]) -> None:
    for outcome, count in sorted(refused.items()):
        _category, cause = REFUSALS[outcome]
        notice(f"{count:,} events would have been dead letters. Of each: {cause}")


def _tick_times(first_known: int, last_known: int, start: int, end: int | None) -> list[int]:
    """Each midnight of the replay, and its start and end if they are given."""
    if first_known == NEVER:
        return []
    first = max(first_known, start)
    last = last_known if end is None else end
    given = [moment for moment in (start, end) if moment is not None and moment != NEVER]
    return sorted({*days_between(first, last), *given})


def _batches(indices: Ints) -> Iterator[Ints]:
    for first in range(0, len(indices), _BATCH):
        yield indices[first : first + _BATCH]


def write_replay(
    data: Path,
    runner: Runner,
    folder: Path,
    out: Path,
    start: str | None,
    end: str | None,
    language: Language | None,
) -> int:
    """The messages are in order of time, and then of wagon id."""
    model = load_model(folder)
    zone = model.fleet.conventions.zone
    since = parse_time(start, zone) if start else NEVER
    until = parse_time(end, zone) if end else None
    history = open_history(data, model.fleet, runner)
    units = FleetUnits(model, runner)
    timelines = to_timelines(history, model.fleet, keep_repeats=True, gatherer=units)
    replay_share = partial(_messages, model, language, since, until, (timelines.first, timelines.last))
    refused: Counter[int] = Counter()

    def tables() -> Iterator[pl.DataFrame]:
        for messages, own_refused in units.replay(timelines, replay_share, "Replaying"):
            refused.update(own_refused)
            yield messages

    with replacing(out) as file:
        runs = Runs(tables(), _ORDER, runner)
        for piece in runs.take_all():
            file.writelines(body + b"\n" for body in piece["body"])
    report_refused(refused)
    return runs.rows


def _messages(
    model: RiskModel,
    language: Language | None,
    start: int,
    end: int | None,
    span: tuple[int, int],
    share: Timeline,
    foreseen: list[Foreseen],
) -> tuple[pl.DataFrame, Counter[int]]:
    engine = Engine(ModelRuntime(model, language=language))
    refused: Counter[int] = Counter()
    tables = [_MESSAGES.to_frame()]
    for output in replay(engine, share.events, start, end, span, refused, foreseen):
        rows = [(message.alert_state.as_of, message.wagon_id, message.body) for message in output.messages]
        if rows:
            tables.append(pl.DataFrame(list(zip(*rows, strict=True)), _MESSAGES, orient="col"))
    return pl.concat(tables).sort(_ORDER, maintain_order=True), refused
