"""On simulated fleets: is a feed's change of unit recognised, and is nothing else taken for one?

python -m benchmarks.units [--wagons N] [--days D] [--seed S] [--partitions P ...]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import polars as pl

from benchmarks.actions import BEARING, BRAKE, early_model
from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.core.engine import Engine
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_micros
from wagonwatch.local.simulator import Simulation, simulate
from wagonwatch.offline.replay import replay

_DAYS_REPLAYED = 14
_TRAIN_LENGTH = 30
_ONE_IN_FIVE = pl.col("wagon_id").rank("dense") % 5 == 0
_NINE_IN_TEN = pl.col("wagon_id").rank("dense") % 10 != 0

Change = Callable[[pl.DataFrame, datetime], pl.DataFrame]


def feed_change(reading: str, scale: float, offset: float = 0, days: float = 10_000) -> Change:
    def change(telemetry: pl.DataFrame, at: datetime) -> pl.DataFrame:
        during = pl.col("time").is_between(at, at + timedelta(days=days))
        changed = pl.when(during).then(pl.col(reading) * scale + offset).otherwise(reading)
        return telemetry.with_columns(changed.alias(reading))

    return change


def only_on(is_changed: pl.Expr, change: Change) -> Change:
    def partial_change(telemetry: pl.DataFrame, at: datetime) -> pl.DataFrame:
        return pl.concat([change(telemetry.filter(is_changed), at), telemetry.filter(~is_changed)])

    return partial_change


def dragging_brakes(telemetry: pl.DataFrame, at: datetime) -> pl.DataFrame:
    """A train passes a detector, with each bearing just as hot as its last reading would be in Fahrenheit."""
    earlier = telemetry.filter(pl.col("time") < at).drop_nulls(BEARING).sort("time")
    train = earlier.group_by("wagon_id").agg(pl.col(BEARING).last()).sort("wagon_id").head(_TRAIN_LENGTH)
    passing = pl.lit(at) + pl.duration(seconds=pl.int_range(pl.len()))
    reports = train.with_columns(pl.col(BEARING) * 1.8 + 32, time=passing)
    return pl.concat([telemetry, reports], how="diagonal_relaxed")


CHANGES: dict[str, Change] = {
    "Nothing": lambda telemetry, _at: telemetry,
    "Bearings in °F": feed_change(BEARING, 1.8, 32),
    "Bearings in °F for three days": feed_change(BEARING, 1.8, 32, days=3),
    "Bearings in kelvin": feed_change(BEARING, 1, 273.15),
    "A fifth of the bearings in kelvin": only_on(_ONE_IN_FIVE, feed_change(BEARING, 1, 273.15)),
    "A fifth of the bearings in °F": only_on(_ONE_IN_FIVE, feed_change(BEARING, 1.8, 32)),
    "All but a tenth of the bearings in °F": only_on(_NINE_IN_TEN, feed_change(BEARING, 1.8, 32)),
    "All but a tenth of the brakes in kPa": only_on(_NINE_IN_TEN, feed_change(BRAKE, 100)),
    "Brakes in MPa": feed_change(BRAKE, 0.1),
    "Brakes in tenths of a bar": feed_change(BRAKE, 10),
    "A heat wave of 15 °C": feed_change(BEARING, 1, 15),
    f"{_TRAIN_LENGTH} wagons' brakes drag": dragging_brakes,
}


# These also happen within the history that the model learns from.
TRAINED_ACROSS = ("Bearings in °F", "A fifth of the bearings in °F", "Brakes in MPa")


@dataclass
class Outcome:
    # By alert id, the wagon of each alert that was raised and not withdrawn.
    standing: dict[str, str] = field(default_factory=dict)
    withdrawn: int = 0
    # The partitions that knew of a change of unit at any time in the history.
    recognised: int = 0


def changed(simulation: Simulation, change: Change, at: datetime) -> History:
    return replace(simulation.history, telemetry=change(simulation.history.telemetry, at))


def replay_from(model: RiskModel, history: History, at: datetime, partitions: int) -> Outcome:
    """The alerts from `at` on, with an engine for each partition."""
    runtime = ModelRuntime(model)
    events = encode_history(history, model.fleet)
    owners = pl.Series([partition_of(wagon_id, partitions) for wagon_id in events.wagon_ids]).to_numpy()
    outcome = Outcome()
    for partition in range(partitions):
        engine = Engine(runtime)
        has_recognised = False
        own = events.take(owners[events.rows["wagon"]] == partition)
        for output in replay(engine, own, to_micros(at - timedelta(hours=8))):
            has_recognised |= bool(engine.units)
            for message in output.messages:
                alert = message.alert_state
                if alert.raised_at < to_micros(at):
                    continue
                outcome.standing[alert.alert_id] = message.wagon_id
                if not alert.is_open and "unit_change" in message.data:
                    del outcome.standing[alert.alert_id]
                    outcome.withdrawn += 1
        outcome.recognised += has_recognised
    return outcome


def measure(simulation: Simulation, partition_counts: list[int]) -> dict[str, list[Outcome]]:
    at = simulation.end - timedelta(days=_DAYS_REPLAYED, hours=-8)
    model = early_model(simulation)
    found = {}
    for name, change in CHANGES.items():
        history = changed(simulation, change, at)
        found[name] = [replay_from(model, history, at, partitions) for partitions in partition_counts]
    for name in TRAINED_ACROSS:
        history = changed(
            simulation, CHANGES[name], simulation.start + (simulation.end - simulation.start) / 2
        )
        model = early_model(simulation, history=history)
        outcomes = [replay_from(model, history, at, partitions) for partitions in partition_counts]
        found[f"{name}, since before training"] = outcomes
    return found


def print_table(found: dict[str, list[Outcome]]) -> None:
    due = set(found["Nothing"][0].standing.values())
    print("| Change | Alerts that stand | Wagons missed | Withdrawn | Partitions that know of a change |")
    print("| --- " * 5 + "|")
    for name, outcomes in found.items():
        figures = [
            (len(own.standing), len(due - set(own.standing.values())), own.withdrawn, own.recognised)
            for own in outcomes
        ]
        cells = (", ".join(map(str, column)) for column in zip(*figures, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=700)
    parser.add_argument("--days", type=int, default=540)
    parser.add_argument("--seed", type=int, default=51)
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 12])
    given = parser.parse_args()
    print_table(measure(simulate(given.wagons, given.days, given.seed), given.partitions))
