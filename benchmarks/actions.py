"""On simulated fleets: does advice name the worn part and keep its promise, and is bad data told from faults?

python -m benchmarks.actions [--wagons N] [--days D] [--seeds S ...]
"""

import argparse
from dataclasses import dataclass

import orjson
import polars as pl

from benchmarks.advice_trials import Trials
from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_micros
from wagonwatch.local.simulator import Simulation, simulate
from wagonwatch.offline.replay import replay
from wagonwatch.offline.training.pipeline import train

BRAKE = "brake_pressure_bar"
BEARING = "bearing_temp_c"
# What may happen to a feed across the whole fleet.
FEED_CHANGES = {
    "None": pl.col(BRAKE),
    "Brakes read -999": pl.col(BRAKE) * 0 - 999,
    "Bearings read 65535": pl.col(BEARING) * 0 + 65_535,
    "Brakes in kPa": pl.col(BRAKE) * 100,
    "Brakes in psi": pl.col(BRAKE) * 14.5038,
    "Bearings in kelvin": pl.col(BEARING) + 273.15,
    "Bearings in °F": pl.col(BEARING) * 1.8 + 32,
    "Brakes in MPa": pl.col(BRAKE) / 10,
}


@dataclass(frozen=True)
class Rates:
    """Shares of the raised alerts. One with no action, or with an overhaul, names no part."""

    alerts: int
    named_first: float
    included: float
    parts_named: float
    commonest: float
    # Those whose first part stands out; of them, those where it is the worn one; and of the rest, those where
    # one of the first two is.
    stands_out: float
    right_if_it_stands_out: float
    else_among_two: float


def _cut(simulation: Simulation) -> int:
    return to_micros(simulation.start + (simulation.end - simulation.start) * 2 / 3)


def early_model(simulation: Simulation, quick: bool = False, history: History | None = None) -> RiskModel:
    """Trained on the first two thirds of its history, or of this one in its place."""
    fleet = parse_fleet(simulation.fleet_toml)
    timeline = to_timelines(Shares.of(history or simulation.history), fleet)
    files = train(fleet, simulation.fleet_toml, timeline, _cut(simulation), quick)
    return open_model(files, "the simulated fleet")


def first_actions(simulation: Simulation, model: RiskModel) -> pl.DataFrame:
    """Those of the alerts raised in the last third of the history."""
    engine = Engine(ModelRuntime(model))
    rows = []
    for output in replay(engine, encode_history(simulation.history, model.fleet), _cut(simulation)):
        for message in map(orjson.loads, (message.body for message in output.messages)):
            if message["type"].endswith(".raised"):
                actions = message["data"]["actions"]
                named = actions[0]["components"] if actions else []
                parts = message["data"]["parts"]
                likeliest = [part["component"] for part in parts[:2]]
                stands_out = bool(parts) and parts[0]["stands_out"]
                rows.append((message["subject"], message["time"], named, likeliest, stands_out))
    names = pl.List(pl.String)
    schema = pl.Schema(
        {
            "wagon_id": pl.String,
            "time": pl.String,
            "named": names,
            "likeliest": names,
            "stands_out": pl.Boolean,
        }
    )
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
    both = both.with_columns(worn=worn)
    likeliest = pl.col("likeliest").list
    return Rates(
        **both.select(
            alerts=pl.len(),
            named_first=pl.col("named").list.first().eq_missing(pl.col("worn")).mean(),
            included=pl.col("named").list.contains(pl.col("worn")).mean(),
            parts_named=pl.col("named").list.len().mean(),
            commonest=pl.col("worn").unique_counts().max() / pl.len(),
            stands_out=pl.col("stands_out").mean(),
            right_if_it_stands_out=(likeliest.first() == pl.col("worn")).filter("stands_out").mean(),
            else_among_two=likeliest.contains(pl.col("worn")).filter(~pl.col("stands_out")).mean(),
        ).row(0, named=True)
    )


def measure(simulation: Simulation, quick: bool) -> dict[str, str]:
    model = early_model(simulation, quick)
    rates = judge(first_actions(simulation, model), simulation.truth)
    trials = Trials(model, simulation)
    promises = trials.promises()
    found = {
        "Alerts raised": f"{rates.alerts:,}",
        "Worn part named first": f"{rates.named_first:.0%}",
        "Worn part among those named": f"{rates.included:.0%}",
        "Parts named": f"{rates.parts_named:.2f}",
        "Always naming the commonest": f"{rates.commonest:.0%}",
        "Alerts in which a part stands out": f"{rates.stands_out:.0%}",
        "Of those, it is the worn part": f"{rates.right_if_it_stands_out:.0%}",
        "Of the rest, one of the first two is": f"{rates.else_among_two:.0%}",
        "Open alerts with an action": f"{promises.made} of {len(trials.alerts)}",
        "Largest miss of a promised risk": f"{promises.worst_miss:.0e}",
        "Cleared, of those said to clear": f"{promises.cleared} of {promises.said_to_clear}",
        "Same work asked again in a week": str(promises.raised_again),
    }
    for count, bar in ((6, 3.2), (6, 0.9), (1, 0.9)):
        reports = trials.reports(BRAKE, count).with_columns(pl.lit(bar).alias(BRAKE))
        alerted = f"{len(trials.alerted_by(reports))} of {reports['wagon_id'].n_unique()}"
        found[f"Wagons alerted by {count} × {bar} bar"] = alerted
    for name, change in FEED_CHANGES.items():
        raised, outages = trials.feed_change(change)
        found[f"Alerts, outages in a week. Change: {name}"] = f"{raised}, {len(outages)}"
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=1000)
    parser.add_argument("--days", type=int, default=730)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--quick", action="store_true", help="train with no search")
    given = parser.parse_args()
    columns = [measure(simulate(given.wagons, given.days, seed), given.quick) for seed in given.seeds]
    print("| Seed | " + " | ".join(map(str, given.seeds)) + " |")
    print("| --- " * (1 + len(columns)) + "|")
    for row in columns[0]:
        print(f"| {row} | " + " | ".join(column[row] for column in columns) + " |")
