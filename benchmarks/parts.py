"""Which part, and how soon: how good are the further models? On simulated fleets.

python benchmarks/parts.py [--wagons N] [--days D] [--seeds S ...]

Each model is trained on the first two thirds of a history, and judged on the rest.
"""

import argparse
from dataclasses import dataclass, replace

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.shares.timelines import to_timeline, to_timelines
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.features.snapshots import take_snapshots
from wagonwatch.core.model.coding import Coding
from wagonwatch.core.model.profile import profile_inputs
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import DAY, parse_time, to_micros
from wagonwatch.local.simulator import Simulation, simulate
from wagonwatch.local.simulator.effects import NAMES
from wagonwatch.local.simulator.sensors import READINGS
from wagonwatch.offline.replay import replay
from wagonwatch.offline.training.further_quality import measure_further
from wagonwatch.offline.training.pipeline import train
from wagonwatch.offline.training.table import Labelled, labelled_table

# The rivals read every feature and every row, with settings that suit a table of this size.
PLAIN = {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 100, "lambda_l2": 10, "verbosity": -1}
PLAIN_TREES = 150

# The ceiling learns from a fleet of its own, and from features that the simulator's fleet file lacks.
_CEILING_SEED = 1
_CEILING_WAGONS = 4000
_CEILING_TREES = 400
_CEILING_EVERY = 5 * DAY
# It is asked only about wagons that are near to failing.
_LEAST_WEAR = 0.6
_FURTHER_FEATURES = "".join(
    [
        *(
            f'[features.{reading}_mean_over_{days}]\ntype = "mean"\nreading = "{reading}"\ndays = {days}\n'
            for reading in READINGS
            for days in (3, 14, 45)
        ),
        *(
            f'[features.tonne_km_{part}]\ntype = "formula"\nformula = "km_since_{part}_work * axle_load"\n'
            for part in NAMES
        ),
    ]
)


@dataclass(frozen=True)
class Trained:
    simulation: Simulation
    cut: int
    model: RiskModel
    earlier: Labelled
    later: Labelled

    def rival(self, values: Floats, label: Floats, **settings: object) -> lightgbm.Booster:
        categories = [
            j for j, feature in enumerate(self.model.fleet.features.values()) if feature.is_category
        ]
        data = lightgbm.Dataset(self.model.coding.encode(values), label, categorical_feature=categories)
        return lightgbm.train(PLAIN | settings, data, PLAIN_TREES)


def prepare(simulation: Simulation) -> Trained:
    fleet = parse_fleet(simulation.fleet_toml)
    timeline = to_timelines(Shares.of(simulation.history), fleet)
    cut = to_micros(simulation.start + (simulation.end - simulation.start) * 2 / 3)
    model = open_model(train(fleet, simulation.fleet_toml, timeline, cut), "the simulated fleet")
    earlier = labelled_table(fleet, timeline.until(cut))
    return Trained(simulation, cut, model, earlier, labelled_table(fleet, timeline, cut))


def wear_at(simulation: Simulation, wagon_ids: list[str], times: list[int]) -> pl.DataFrame:
    """A column for each part, with its true wear at the last midnight."""
    truth = simulation.truth.with_columns(pl.col("time").dt.epoch("us")).sort("time")
    asked = pl.DataFrame({"wagon_id": wagon_ids, "time": times}).with_row_index().sort("time")
    found = asked.join_asof(truth, on="time", by="wagon_id", check_sortedness=False)
    return found.sort("index").drop("index", "wagon_id", "time")


class Ceiling:
    """A classifier of the most worn part that has more than any real fleet: the true wear of many wagons."""

    def __init__(self, days: int) -> None:
        simulation = simulate(_CEILING_WAGONS, days, _CEILING_SEED)
        self._fleet = parse_fleet(simulation.fleet_toml + _FURTHER_FEATURES)
        times = np.arange(to_micros(simulation.start), to_micros(simulation.end), _CEILING_EVERY)
        rows = take_snapshots(self._fleet, to_timeline(simulation.history, self._fleet), times)
        wear = wear_at(simulation, [rows.wagon_ids[w] for w in rows.wagon], rows.as_of.tolist())
        wear = wear.fill_null(0).to_numpy()
        is_worn = wear.max(axis=1) > _LEAST_WEAR
        self._coding = Coding(self._fleet, profile_inputs(self._fleet, rows))
        categories = [j for j, feature in enumerate(self._fleet.features.values()) if feature.is_category]
        values = self._coding.encode(rows.values[is_worn])
        data = lightgbm.Dataset(values, wear[is_worn].argmax(axis=1), categorical_feature=categories)
        settings = PLAIN | {"objective": "multiclass", "num_class": len(NAMES), "num_leaves": 31}
        self._booster = lightgbm.train(settings, data, _CEILING_TREES)

    def name(self, simulation: Simulation, wagon_ids: list[str], times: list[int]) -> Ints:
        timeline = to_timeline(simulation.history, self._fleet)
        events = timeline.events
        owners = np.ascontiguousarray(events.rows["wagon"])
        rows = []
        for wagon_id, time in zip(wagon_ids, times, strict=True):
            own = events.take(owners == events.wagon_ids.index(wagon_id))
            (row,) = take_snapshots(self._fleet, replace(timeline, events=own), [time]).values
            rows.append(row)
        return np.argmax(self._booster.predict(self._coding.encode(np.array(rows))), axis=1)


def naming_row(trained: Trained, ceiling: Ceiling) -> list[str]:
    """How often an alert's first part is the most worn, and how often the ceiling's is."""
    model = trained.model
    events = encode_history(trained.simulation.history, model.fleet)
    outputs = replay(Engine(ModelRuntime(model)), events, trained.cut)
    messages = [message.data for output in outputs for message in output.messages]
    alerts = [data for data in messages if len(data["history"]) == 1]
    times = [parse_time(alert["as_of"]) for alert in alerts]
    wagon_ids = [alert["wagon_id"] for alert in alerts]
    wear = wear_at(trained.simulation, wagon_ids, times)
    worst = wear.to_numpy().argmax(axis=1)
    named = np.array([[wear.columns.index(part["component"]) for part in alert["parts"]] for alert in alerts])
    is_right = named[:, 0] == worst
    could_be_right = ceiling.name(trained.simulation, wagon_ids, times) == worst
    sensed = trained.simulation.history.telemetry.drop_nulls(READINGS[0])["wagon_id"].unique()
    has_sensors = np.isin(wagon_ids, sensed.to_list())
    groups = (slice(None), has_sensors, ~has_sensors)
    return [
        f"{len(alerts):,}",
        f"{(worst == named[:, :2].T).any(axis=0).mean():.0%}",
        *(f"{is_right[group].mean():.0%} / {could_be_right[group].mean():.0%}" for group in groups),
        f"{1 - has_sensors.mean():.0%}",
    ]


def part_rows(trained: Trained) -> list[list[str]]:
    values = trained.later.rows.values
    rows = []
    for component, part in sorted(trained.model.parts.items()):
        earlier = trained.earlier.of_part(component)
        plain = trained.rival(earlier.rows.values, earlier.label, objective="binary")
        risks = (part.risk(values), plain.predict(trained.model.coding.encode(values)))
        label = trained.later.of_part(component).label
        losses = [f"{log_loss(label, risk):.4f}" for risk in risks]
        rows.append([component, *losses, *(f"{average_precision_score(label, risk):.3f}" for risk in risks)])
    return rows


def horizon_rows(trained: Trained) -> list[list[str]]:
    rows = []
    for entry in measure_further(trained.model, trained.later)["outlook"]:
        pairs = [(entry["mean_risk"], entry["failure_rate"])]
        pairs += [(band["predicted"], band["observed"]) for band in entry["calibration"]]
        rows.append([f"{entry['days']:g}", *(f"{said:.1%} / {seen:.1%}" for said, seen in pairs)])
    return rows


def print_table(header: str, rows: list[list[str]]) -> None:
    titles = header.split("; ")
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=1000)
    parser.add_argument("--days", type=int, default=730)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    given = parser.parse_args()
    ceiling = Ceiling(given.days)
    naming, parts, horizons = [], [], []
    for seed in given.seeds:
        trained = prepare(simulate(given.wagons, given.days, seed))
        naming.append([str(seed), *naming_row(trained, ceiling)])
        parts += [[str(seed), *row] for row in part_rows(trained)]
        horizons += [[str(seed), *row] for row in horizon_rows(trained)]
    titles = "Seed; Alerts; Among the first two; Named first; With sensors; Without; Share without"
    print_table(titles, naming)
    print_table("Seed; Part; Log loss; Plain; Average precision; Plain", parts)
    print_table("Seed; Days; All; Lower half; To 80%; To 95%; To 99%; Top 1%", horizons)
