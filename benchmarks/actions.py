"""Does an alert's first action name the part that is really the most worn? On simulated fleets.

python benchmarks/actions.py [--wagons N] [--days D] [--seeds S ...]
"""

import argparse
from dataclasses import dataclass

import orjson
import polars as pl

from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.timeline import to_timeline
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_micros
from wagonwatch.local.simulator import Simulation, simulate
from wagonwatch.offline.replay import replay
from wagonwatch.offline.training import train


@dataclass(frozen=True)
class Rates:
    """Shares of the raised alerts. One with no action, or with an overhaul, names no part."""

    alerts: int
    named_first: float
    included: float
    parts_named: float
    commonest: float


def first_actions(simulation: Simulation, quick: bool = False) -> pl.DataFrame:
    """Train on the first two thirds of the history, and replay the rest."""
    fleet, history = parse_fleet(simulation.fleet_toml), simulation.history
    cut = to_micros(simulation.start + (simulation.end - simulation.start) * 2 / 3)
    files = train(fleet, simulation.fleet_toml, to_timeline(history, fleet), cut, quick)
    engine = Engine(ModelRuntime(open_model(files, "the simulated fleet")))
    rows = []
    for output in replay(engine, encode_history(history, fleet), cut):
        for message in map(orjson.loads, (message.body for message in output.messages)):
            if message["type"].endswith(".raised"):
                actions = message["data"]["actions"]
                rows.append(
                    (message["subject"], message["time"], actions[0]["components"] if actions else [])
                )
    schema = {"wagon_id": pl.String, "time": pl.String, "named": pl.List(pl.String)}
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        pl.col("time").str.to_datetime(time_zone="UTC")
    )


def judge(actions: pl.DataFrame, truth: pl.DataFrame) -> Rates:
    """Each alert is held against the wear at the last midnight."""
    parts = truth.drop("wagon_id", "time").columns
    worn = pl.concat_list(parts).list.arg_max().replace_strict(dict(enumerate(parts)))
    both = actions.sort("time").join_asof(
        truth.sort("time"), on="time", by="wagon_id", check_sortedness=False
    )
    both = both.select("named", worn=worn)
    return Rates(
        **both.select(
            alerts=pl.len(),
            named_first=pl.col("named").list.first().eq_missing(pl.col("worn")).mean(),
            included=pl.col("named").list.contains(pl.col("worn")).mean(),
            parts_named=pl.col("named").list.len().mean(),
            commonest=pl.col("worn").unique_counts().max() / pl.len(),
        ).row(0, named=True)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=1000)
    parser.add_argument("--days", type=int, default=730)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    given = parser.parse_args()
    print("| Seed | Alerts | Named first | Among those named | Parts named | Always the commonest |")
    print("| --- " * 6 + "|")
    for seed in given.seeds:
        simulation = simulate(given.wagons, given.days, seed)
        found = judge(first_actions(simulation), simulation.truth)
        print(
            f"| {seed} | {found.alerts:,} | {found.named_first:.0%} | {found.included:.0%} "
            f"| {found.parts_named:.2f} | {found.commonest:.0%} |",
            flush=True,
        )
