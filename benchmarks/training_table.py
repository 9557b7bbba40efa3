"""Time Cincinnati's training table against plain pandas, and on ten times the events.

    python benchmarks/training_table.py DATA

DATA is the folder that examples/cincinnati/convert.py writes. Both sides go from the CSV file to the labelled
table, on one thread, and their results are compared before anything is timed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import multiprocessing
import resource
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import tomlkit

from wagonwatch.adapters.files import read_fleet
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.core.times import parse_time
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.schedule import regular_times
from wagonwatch.offline.training.table import Labelled, label_at

FIRST, LAST = "2008-01-01", "2023-07-01"
DAY = pd.Timedelta(days=1)


def with_wagonwatch(data: Path) -> Labelled:
    fleet, _ = read_fleet(data)
    timeline = open_timeline(data, fleet)
    # Every month of every asset: `train` would thin the larger tables, which is no test of growth.
    times = regular_times(fleet, "month", parse_time(FIRST), parse_time(LAST))
    return label_at(fleet, timeline, times, FailureHistory.of(timeline))


def with_pandas(data: Path) -> pd.DataFrame:
    """A group-by for each month and feature. Filters are applied once, and windows are sorted slices."""
    config = tomllib.loads((data / "fleet.toml").read_text())
    orders = pd.read_csv(data / "maintenance.csv", dtype={"wagon_id": str}, parse_dates=["time"])
    orders = orders.drop_duplicates(["wagon_id", "event_id"]).set_index("time").sort_index()
    orders["time"] = orders.index

    def matching(keys: dict[str, list[str]]) -> pd.DataFrame:
        chosen = orders
        for key in keys.keys() & {"kind", "code"}:
            chosen = chosen[chosen[key].isin(keys[key])]
        return chosen[["wagon_id", "time"]]

    matches = {name: matching(feature) for name, feature in config["features"].items()}
    failures, born = matching(config["label"]), orders.groupby("wagon_id")["time"].min()
    months = []
    for now in pd.date_range(FIRST, LAST, freq="MS"):
        active = orders.loc[now - (config["training"]["active_days"] - 1) * DAY : now, "wagon_id"].unique()
        columns = {"as_of": now}
        for name, feature in config["features"].items():
            if feature["type"] == "count":
                window = matches[name].loc[now - feature["days"] * DAY : now]
                columns[name] = window["wagon_id"].value_counts(sort=False).reindex(active, fill_value=0)
            elif feature["type"] == "days_since":
                last = matches[name].loc[:now].groupby("wagon_id", sort=False)["time"].max()
                columns[name] = (now - last.reindex(active)) / DAY
            else:
                columns[name] = now.month if feature["type"] == "month" else (now - born[active]) / DAY
        month = pd.DataFrame(columns, index=active)
        ahead = failures.loc[now + DAY : now + config["label"]["horizon_days"] * DAY, "wagon_id"]
        month["label"] = month.index.isin(ahead)
        months.append(month)
    return pd.concat(months).rename_axis("wagon_id")


def check_equal(ours: Labelled, theirs: pd.DataFrame) -> None:
    theirs = theirs.reset_index().sort_values(["wagon_id", "as_of"])
    np.testing.assert_array_equal(np.array(ours.rows.wagon_ids)[ours.rows.wagon], theirs.pop("wagon_id"))
    np.testing.assert_array_equal(ours.rows.as_of.astype("datetime64[us]"), theirs.pop("as_of"))
    np.testing.assert_array_equal(ours.label, theirs.pop("label"))
    np.testing.assert_array_equal(ours.rows.values, theirs.to_numpy(float))


def measure(build, data: Path, warm_up: Path, runs: int) -> tuple[int, float, float]:
    """Rows, the best CPU time in seconds, and the peak memory of the whole process in MB."""
    with_wagonwatch(warm_up)  # Loads the compiled kernels, as the imports above load pandas.
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        rows = len(build(data))
        seconds.append(time.process_time() - start)
    return rows, min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def variant(data: Path, folder: Path, orders: pl.DataFrame) -> Path:
    """A copy of the folder with these orders, and with only the features that `with_pandas` builds too."""
    folder.mkdir()
    config = tomllib.loads((data / "fleet.toml").read_text())
    built = ("age", "month", "days_since", "count")
    config["features"] = {name: keys for name, keys in config["features"].items() if keys["type"] in built}
    (folder / "fleet.toml").write_text(tomlkit.dumps(config))
    orders.drop("workshop", "priority").write_csv(folder / "maintenance.csv")
    return folder


def main(data: Path, runs: int) -> None:
    # Each job has a new process, started before this one grows, so that its peak memory is its own.
    context = multiprocessing.get_context("forkserver")
    with (
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        tempfile.TemporaryDirectory() as temp,
    ):
        pool.submit(os.getpid).result()
        orders = pl.read_csv(data / "maintenance.csv", infer_schema=False)
        data = variant(data, Path(temp, "whole"), orders)
        check_equal(with_wagonwatch(data), with_pandas(data))
        print("Both tables are equal, cell for cell.")
        warm_up = variant(data, Path(temp, "warm"), orders.head(5000))

        def tenfold(column: str) -> Path:
            copies = pl.concat(orders.with_columns(pl.col(column) + f"-{n}") for n in range(10))
            return variant(data, Path(temp, column), copies.sort("time"))

        print(f"{'':38}{'events':>11}{'rows':>11}{'CPU s':>9}{'peak MB':>9}{'× first':>9}")
        first = None
        for title, build, folder, events in (
            ("Wagonwatch", with_wagonwatch, data, len(orders)),
            ("pandas", with_pandas, data, len(orders)),
            ("Wagonwatch, 10 × the assets", with_wagonwatch, tenfold("wagon_id"), 10 * len(orders)),
            ("Wagonwatch, 10 × each asset's orders", with_wagonwatch, tenfold("event_id"), 10 * len(orders)),
        ):
            rows, seconds, peak = pool.submit(measure, build, folder, warm_up, runs).result()
            first = first or seconds
            print(f"{title:38}{events:11,}{rows:11,}{seconds:9.2f}{peak:9.0f}{seconds / first:9.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the best of this many is reported")
    main(**vars(parser.parse_args()))
