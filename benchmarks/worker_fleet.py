"""The simulated fleets of the worker benchmarks, copied to any size.

Copying gives every wagon a state of full size without sending years of events first.
"""

import heapq
import pickle
import sys
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import lightgbm
import numpy as np
import orjson
import polars as pl
from dense_fleet import dense_history, fleet_text
from peers.pipeline import Event, Job, new_state, remember

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.kafka.publish import as_json
from wagonwatch.adapters.model_folder import TREES, open_model, read_files, seal, write_model
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Deployment, Registry
from wagonwatch.adapters.shares.timelines import to_timeline, to_timelines
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.model.backfill import load_history, recent_days
from wagonwatch.core.model.card import CARD, Calibration, ModelCard
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import read_head
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, to_micros
from wagonwatch.local.simulator import simulate
from wagonwatch.offline.training.pipeline import train
from wagonwatch.offline.training.table import labelled_table

WAGONS, DAYS, LIVE_DAYS = 5000, 600, 20
DENSE_WAGONS = 200
_STAGGER = 397
TABLES = ("wagons", "telemetry", "maintenance")


class BenchFleet:
    """A history that is split at `cut`: what came before is the state, and the rest is sent."""

    def __init__(self, build: Path, history: History, text: str, cut: int) -> None:
        self.build = build
        self.folder = build / "model"
        self.history = history
        self.text = text
        self.cut = cut
        self.size = history.wagons["wagon_id"].n_unique()
        self.fleet = parse_fleet(text)
        self.timeline = to_timeline(history, self.fleet)
        if not self.folder.exists():
            write_model(self._train(), self.folder)
        self.files = read_files(self.folder)
        self.model = open_model(self.files, "benchmark")

    def _train(self) -> dict[str, bytes]:
        """Exactly 100 trees of 31 leaves. Categories are read as numbers, since Woodelf takes no other."""
        past = to_timelines(Shares.of(self.history), self.fleet).until(self.cut)
        files = train(self.fleet, self.text, past, quick=True)
        table = labelled_table(self.fleet, past)
        columns = open_model(files, "benchmark").coding.encode(table.rows.values)
        settings = {"objective": "binary", "num_leaves": 31, "learning_rate": 0.05, "min_data_in_leaf": 100}
        booster = lightgbm.train(settings | {"verbose": -1}, lightgbm.Dataset(columns, table.label), 100)
        card = ModelCard.model_validate_json(files[CARD]).model_copy(update={"calibration": Calibration()})
        return seal(
            files | {TREES: booster.model_to_string().encode(), CARD: card.model_dump_json().encode()}
        )

    def messages(self, after: int, until: int) -> list[tuple[int, int, str, bytes]]:
        """When each became known, its table, its wagon and its JSON, in that order."""
        known, parts = pl.max_horizontal("time", "recorded_at").dt.epoch("us"), []
        for number, name in enumerate(TABLES):
            table = (
                getattr(self.history, name)
                .filter(known.is_between(after, until, "right"))
                .sort(known, "time")
            )
            columns = (
                table.select(known).to_series(),
                [number] * table.height,
                table["wagon_id"],
                as_json(table, name),
            )
            parts.append(zip(*columns, strict=True))
        return list(heapq.merge(*parts, key=lambda message: message[:2]))

    def live(self, wagons: int, first_day: float, days: float = 1) -> list[tuple[int, int, str, bytes]]:
        return [
            (
                known,
                table,
                f"{wagon_id}-{copy}",
                body.replace(wagon_id.encode(), f"{wagon_id}-{copy}".encode(), 1),
            )
            for known, table, wagon_id, body in self.messages(
                self.cut + round(first_day * DAY), self.cut + round((first_day + days) * DAY)
            )
            for copy in range(wagons // self.size)
        ]

    @cached_property
    def wagon_states(self) -> WagonStates:
        scoring = Scoring(self.model)
        states = WagonStates(scoring.layout)
        load_history(scoring, states, self.timeline.until(self.cut).events, recent_days(self.cut, self.size))
        for slot in range(len(states)):
            read_head(states[slot])["moved"] = 1
        return states

    async def install(self, settings, wagons: int, count: int) -> None:
        """Put the fleet in Wagonwatch's state on `count` partitions, as a backfill would leave it."""
        base = self.wagon_states
        async with connect(settings) as client:
            registry = Registry(client, Keys(settings.prefix))
            await registry.store_model(self.model, self.files)
            await registry.replace(Deployment.first(self.model, count, real_time()))
            shares = [[] for _ in range(count)]
            for slot, wagon_id in enumerate(base.wagon_ids):
                for name in (f"{wagon_id}-{copy}" for copy in range(wagons // self.size)):
                    shares[partition_of(name, count)].append((name, slot))
            for number, share in enumerate(shares):
                store = PartitionStore(client, registry.keys, number)
                await store.claim()
                for first in range(0, len(share), 1000):
                    names, slots = zip(*share[first : first + 1000], strict=True)
                    states, writes = WagonStates(base.layout), store.transaction()
                    states.restore(names, [base[slot].tobytes() for slot in slots])
                    writes.records(states, [np.arange(len(names))], list(names))
                    writes.categories(base.categories)
                    writes.meta(progress=Checkpoint([0] * 4, self.model.model_id, sweeping=True).dump())
                    await store.commit(writes)

    @cached_property
    def states(self) -> dict[str, bytes]:
        """Each wagon's state in the baselines' own form, built by their own code."""
        saved = self.build / "baseline-states.pickle"
        if not saved.exists():
            print("Building the baselines' state", file=sys.stderr)
            job, states, seen = Job(self.folder), {}, {}
            for start in (-(2**60), *range(self.cut - (DAYS - 30) * DAY, self.cut, 30 * DAY)):
                end = max(start + 30 * DAY, self.cut - (DAYS - 30) * DAY)
                events = [(Event.model_validate_json(body), body) for *_, body in self.messages(start, end)]
                for event, body in sorted(events, key=lambda pair: pair[0].time):
                    job.apply(
                        states.get(event.wagon_id) or states.setdefault(event.wagon_id, new_state()), event
                    )
                    seen[event.wagon_id] = remember(seen.get(event.wagon_id) or b"", body)
            saved.write_bytes(
                pickle.dumps({w: orjson.dumps(s | {"seen": seen[w].hex()}) for w, s in states.items()})
            )
        return pickle.loads(saved.read_bytes())

    def history_of(self, wagon_ids: list[str]) -> History:
        return History(
            *(getattr(self.history, name).filter(pl.col("wagon_id").is_in(wagon_ids)) for name in TABLES)
        )


def _today() -> datetime:
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def usual_fleet(build: Path) -> BenchFleet:
    """The simulator's: 5,000 wagons with 600 days behind them, which report twice a day at most."""
    print("Simulating the fleet", file=sys.stderr)
    today = _today()
    simulation = simulate(WAGONS, DAYS + LIVE_DAYS, seed=11, end=today)
    text = simulation.fleet_toml.replace('id_format = "evn"', 'id_format = "text"')
    cut = to_micros(today) - LIVE_DAYS * DAY
    return BenchFleet(build / f"worker-{today:%Y%m%d}", simulation.history, text, cut)


def dense_fleet(build: Path) -> BenchFleet:
    print("Simulating the dense fleet", file=sys.stderr)
    today = _today()
    history = dense_history(DENSE_WAGONS, to_micros(today))
    return BenchFleet(build / f"dense-{today:%Y%m%d}", history, fleet_text(), to_micros(today) - DAY)


def out_of_step(messages: list) -> list:
    """The copies of a wagon report, and so alert, at one instant. This parts them, each in its own order."""
    places = [i + _STAGGER * int(message[2].rpartition("-")[2]) for i, message in enumerate(messages)]
    return [messages[i] for i in np.argsort(places, kind="stable")]
