"""Small made-up fleets whose truth is known, and the command line."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from click.testing import CliRunner

from wagonwatch.adapters.files import read_fleet
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.cli import main
from wagonwatch.core.times import to_micros
from wagonwatch.offline.training.pipeline import train

START = datetime(2020, 1, 1, tzinfo=UTC)
DEPOTS = {"Somain": 0.0, "Miramas": 1.5, "Woippy": -1.0}

TOML = """
[label]
horizon_days = 10

[features.heat]
type = "last"
reading = "heat"
direction = "up"

[features.noise]
type = "last"
reading = "noise"

[features.depot]
type = "attribute"
attribute = "depot"
categorical = true

[features.since_visit]
type = "days_since"
kind = ["inspection"]
"""


def day(number):
    return START + timedelta(days=float(number))


def micros(number):
    return to_micros(day(number))


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output


def write(folder, toml=TOML, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fleet.toml").write_text(toml)
    for name, rows in tables.items():
        frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
        frame.write_csv(folder / f"{name}.csv")
    return folder


def planted(wagons=120, days=400, seed=0, hazard=0.003, effect=1.0):
    """Tables in which a wagon's daily chance of failing grows with its heat, and depends on its depot."""
    random = np.random.default_rng(seed)
    ids = np.array([f"W{n:04}" for n in range(wagons)])
    depots = random.choice(list(DEPOTS), wagons)
    reports = np.arange(0, days, 5)
    heat = random.normal(size=(wagons, len(reports)))
    for n in range(1, len(reports)):
        heat[:, n] = 0.95 * heat[:, n - 1] + 0.31 * heat[:, n]
    strain = heat + np.array([DEPOTS[depot] for depot in depots])[:, None] * 0.7
    fails = random.random((wagons, days)) < hazard * np.exp(effect * strain[:, np.arange(days) // 5])
    visits = random.random((wagons, days)) < 0.02
    telemetry = {
        "wagon_id": ids.repeat(len(reports)),
        "time": [day(n) for n in reports] * wagons,
        "heat": (60 + 10 * heat.ravel()).round(2),
        "noise": random.random(heat.size).round(3),
    }
    maintenance = [
        {"wagon_id": ids[wagon], "time": day(n + 0.5), "kind": kind, "component": "bearing"}
        for kind, happens in (("failure", fails), ("inspection", visits))
        for wagon, n in np.argwhere(happens)
    ]
    return {
        "wagons": pl.DataFrame({"wagon_id": ids, "depot": depots}),
        "telemetry": pl.DataFrame(telemetry),
        "maintenance": pl.DataFrame(maintenance),
    }


def opened(folder):
    fleet, _ = read_fleet(folder)
    return fleet, open_timeline(folder, fleet)


def trained(folder, until=None, quick=True):
    fleet, text = read_fleet(folder)
    return train(fleet, text, open_timeline(folder, fleet), until, quick)


def scores(data, model, *days):
    out = model.parent / "scores.parquet"
    run("score", data, "--model", model, "--out", out, *(f"--at={day(n).isoformat()}" for n in days))
    return pl.read_parquet(out)
