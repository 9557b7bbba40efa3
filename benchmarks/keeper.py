"""`init` and `train` alone, against a hand-built model, on simulated fleets with a keeper's habits.

Both learn from the first three years, and are judged on the same rows of the fourth.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from keeper_rival import HORIZON, Records, predict
from sklearn.metrics import average_precision_score

DAYS = 4 * 365
UNTIL = pd.Timestamp("2025-01-01")
END = pd.Timestamp("2026-01-01")

_COUNT_EVERYTHING = '\n[features.lines]\ntype = "count"\ndays = 3650\n'


def wagonwatch(*arguments: object) -> None:
    command = [sys.executable, "-m", "wagonwatch", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)


def copy_of_the_past(data: Path) -> Path:
    """`init` looks at the values in the files, so it must not see the year that judges it."""
    past = data.with_name("past")
    past.mkdir()
    for path in data.glob("*.csv"):
        rows = pd.read_csv(path, dtype=str)
        for column in rows.columns.intersection(["time", "recorded_at"]):
            rows = rows[rows[column] < UNTIL.strftime("%Y-%m")]
        rows.to_csv(past / path.name, index=False)
    return past


def our_risks(data: Path, judged: pd.DataFrame) -> pd.Series:
    model = data.with_name("model")
    scores = data.with_name("scores.csv")
    past = copy_of_the_past(data)
    wagonwatch("init", past)
    (past / "fleet.toml").replace(data / "fleet.toml")
    wagonwatch("train", data, "--until", UNTIL.date(), "--out", model)
    times = [f"--at={time.date()}" for time in judged["as_of"].unique()]
    wagonwatch("score", data, "--model", model, "--out", scores, *times)
    ours = pd.read_csv(scores, usecols=["wagon_id", "as_of", "risk"], dtype={"wagon_id": str})
    ours["as_of"] = pd.to_datetime(ours["as_of"]).dt.tz_localize(None)
    return judged.merge(ours, how="left", validate="one_to_one")["risk"]


def lines_counted(data: Path) -> int:
    """The work order lines that a `count` feature sees, over the whole fleet and history."""
    table = data.with_name("features.csv")
    with (data / "fleet.toml").open("a", encoding="utf-8") as fleet_toml:
        fleet_toml.write(_COUNT_EVERYTHING)
    wagonwatch("features", data, "--at", END.date(), "--out", table)
    return int(pd.read_csv(table)["lines"].sum())


def contest(folder: Path, wagons: int, seed: int) -> str:
    data = folder / "data"
    wagonwatch("simulate", data, "--keeper", "--wagons", wagons, "--days", DAYS, "--seed", seed)
    records = Records(data)
    judged = records.rows(pd.date_range(UNTIL, END - HORIZON - pd.Timedelta(days=1), freq="14D"))
    by_hand = average_precision_score(judged["failed"], predict(records, UNTIL, judged))
    ours = average_precision_score(judged["failed"], our_risks(data, judged))
    cells = [
        str(seed),
        f"{len(judged):,}",
        f"{judged['failed'].mean():.1%}",
        f"{by_hand:.4f}",
        f"{ours:.4f}",
        f"{ours / by_hand:.1%}",
        f"{len(records.lines):,}",
        f"{lines_counted(data):,}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=4000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    options = parser.parse_args()
    print("Average precision on simulated fleets, and the work order lines in their files.\n")
    print("| Seed | Rows | Failing | By hand | `init` and `train` | Ratio | Distinct lines | Counted |")
    print("| --- " * 8 + "|")
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            print(contest(Path(scratch), options.wagons, seed), flush=True)
