"""Small simulated fleets with something planted in them."""

import json
import shutil

import numpy as np
import polars as pl
import tomlkit
from click.testing import CliRunner

from wagonwatch.cli import main

HOSTILE_NAME = "<img src=x onerror=alert(1)>"
HOSTILE_LABEL = "</script><b>%{x}</b> $a$ &lt;"
HOSTILE_CATEGORY = "<a href=x>%{y}"


def run(*arguments, fails=False):
    done = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert (done.exit_code != 0) == fails, done.output
    return done.output if fails else done.stdout


def report_on(data, model, out, *options):
    run("report", data, "--model", model, "--out", out, *options)
    return json.loads((out / "report.json").read_text())


def copy_fleet(data, folder, keep=None, add=None, **edits):
    """`keep` names the features to keep, `add` gives more, and `edits` a function for each table."""
    shutil.copytree(data, folder)
    fleet = tomlkit.parse((folder / "fleet.toml").read_text()).unwrap()
    fleet["features"] = {name: fleet["features"][name] for name in keep or fleet["features"]} | (add or {})
    fleet.pop("work_orders", None)
    fleet.pop("rules", None)
    (folder / "fleet.toml").write_text(tomlkit.dumps(fleet))
    for name, edit in edits.items():
        edit(pl.read_csv(folder / f"{name}.csv", infer_schema=False)).write_csv(folder / f"{name}.csv")
    return folder


def hostile_fleet(data, folder):
    """Hostile texts, a category that is often missing, and a reading that is often missing."""

    def rename(wagons):
        names = {"CS3": HOSTILE_CATEGORY, "CS2": None}
        return wagons.with_columns(pl.col("code_cs").replace(names))

    add = {
        HOSTILE_NAME: {
            "type": "km_since",
            "kind": ["preventive", "repair"],
            "component": ["brake", "wagon"],
            "label": HOSTILE_LABEL,
        },
    }
    return copy_fleet(data, folder, ["wheel_impact_max_7d", "code_cs"], add, wagons=rename)


def with_new_category(data, folder):
    new = pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("CS9")).otherwise("code_cs")
    return copy_fleet(data, folder, wagons=lambda wagons: wagons.with_columns(code_cs=new))


def fill_with_mean(telemetry):
    heat = telemetry["bearing_temp_c"].cast(float)
    gaps = pl.Series(np.random.default_rng(0).random(len(heat)) < 0.1)
    return telemetry.with_columns(heat.set(gaps & heat.is_not_null(), heat.mean()))


def add_leak(data):
    """A reading written with hindsight: it is high in the month before most failures."""
    when = pl.col("time").str.to_datetime(time_zone="UTC")
    works = pl.read_csv(data / "maintenance.csv", infer_schema=False)
    failures = works.filter(pl.col("kind") == "failure").select("wagon_id", fails=when).sort("fails")

    def edit(telemetry):
        joined = telemetry.with_columns(at=when).sort("at")
        joined = joined.join_asof(
            failures,
            left_on="at",
            right_on="fails",
            by="wagon_id",
            strategy="forward",
            check_sortedness=False,
        )
        soon = (pl.col("fails") - pl.col("at") < pl.duration(days=30)).fill_null(False)
        noise = pl.Series(np.random.default_rng(0).normal(size=joined.height))
        return joined.with_columns(priority=3 * soon.cast(float) + noise).drop("at", "fails")

    return edit
