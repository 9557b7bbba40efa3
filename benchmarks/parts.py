"""Which part, and how soon: how good are the further models? On simulated fleets.

python benchmarks/parts.py [--wagons N] [--days D] [--seeds S ...]

Each model is trained on the first two thirds of a history, and judged on the rest.
"""

import argparse
from dataclasses import dataclass

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.spelling import category_key
from wagonwatch.core.times import parse_time, to_micros
from wagonwatch.local.simulator import Simulation, simulate
from wagonwatch.offline.replay import replay
from wagonwatch.offline.training.further_quality import measure_further
from wagonwatch.offline.training.pipeline import train
from wagonwatch.offline.training.table import Labelled, labelled_table

# The rivals read every feature and every row, with settings that suit a table of this size.
PLAIN = {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 100, "lambda_l2": 10, "verbosity": -1}
PLAIN_TREES = 150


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


def naming_row(trained: Trained) -> list[str]:
    """How often an alert's first part is the most worn, beside a model that is told the true wear."""
    model = trained.model
    events = encode_history(trained.simulation.history, model.fleet)
    outputs = replay(Engine(ModelRuntime(model)), events, trained.cut)
    messages = [message.data for output in outputs for message in output.messages]
    alerts = [data for data in messages if len(data["history"]) == 1]
    times = [parse_time(alert["as_of"]) for alert in alerts]
    wear = wear_at(trained.simulation, [alert["wagon_id"] for alert in alerts], times)
    worst = wear.to_numpy().argmax(axis=1)
    named = np.array([[wear.columns.index(part["component"]) for part in alert["parts"]] for alert in alerts])
    rows = trained.earlier.rows
    at_risk = rows.take(model.risk(rows.values) > model.card.fleet_risk)
    known = wear_at(trained.simulation, [rows.wagon_ids[w] for w in at_risk.wagon], at_risk.as_of.tolist())
    label = known.fill_null(0).to_numpy().argmax(axis=1)
    told = trained.rival(at_risk.values, label, objective="multiclass", num_class=wear.width)
    values = np.array([inputs_of(alert, model) for alert in alerts], float)
    told_names = np.argmax(told.predict(model.coding.encode(values)), axis=1)
    shares = (named[:, 0] == worst, (worst == named[:, :2].T).any(axis=0), told_names == worst)
    return [f"{len(alerts):,}", *(f"{right.mean():.0%}" for right in shares)]


def inputs_of(alert: dict, model: RiskModel) -> list[float | None]:
    values = {reason["feature"]: reason["value"] for reason in alert["reasons"]}
    row = [values[name] for name in model.fleet.feature_names]
    return [category_key(value) if isinstance(value, str) else value for value in row]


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
    naming, parts, horizons = [], [], []
    for seed in given.seeds:
        trained = prepare(simulate(given.wagons, given.days, seed))
        naming.append([str(seed), *naming_row(trained)])
        parts += [[str(seed), *row] for row in part_rows(trained)]
        horizons += [[str(seed), *row] for row in horizon_rows(trained)]
    print_table("Seed; Alerts; Named first; Among the first two; A model told the true wear", naming)
    print_table("Seed; Part; Log loss; Plain; Average precision; Plain", parts)
    print_table("Seed; Days; All; Lower half; To 80%; To 95%; To 99%; Top 1%", horizons)
