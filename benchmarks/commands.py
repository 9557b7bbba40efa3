"""Time the commands and the Python API on a small and a large simulated fleet. It prints Markdown."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import lightgbm
import pandas as pd

from wagonwatch.local.processes import Child
from wagonwatch.local.services import environment, local_servers, prepare

WAGONWATCH = [sys.executable, "-m", "wagonwatch"]
FLEETS = {"150 wagons × 300 days": (150, 300), "6,000 wagons × 500 days": (6000, 500)}
END, LATE = "2026-01-01", "2025-11-01"


def outside_model(folder: Path) -> Path:
    """A model as a user would bring it, here one that imitates ours."""
    features, scores = (
        pd.read_csv(folder / f"{name}.csv", index_col="wagon_id") for name in ("features", "scores")
    )
    inputs, risks = features.select_dtypes("number"), scores["risk"][features.index]
    rows = lightgbm.Dataset(inputs, risks > risks.median())
    lightgbm.train({"objective": "binary", "verbose": -1}, rows).save_model(folder / "outside.txt")
    return folder / "outside.txt"


def time_fleet(folder: Path, env: dict[str, str], wagons: int, days: int) -> tuple[dict, dict]:
    """Each command's seconds, and each call's milliseconds."""
    data, model, seconds = folder / "data", folder / "model", {}

    def run(name: str, *arguments: object) -> str:
        print(f"  {name}", file=sys.stderr)
        began, command = time.perf_counter(), [*WAGONWATCH, *name.split(), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=300
        )
        if done.returncode:
            sys.exit(done.stderr)
        seconds[name] = time.perf_counter() - began
        return done.stdout

    @contextmanager
    def start(name: str, sign: str, *arguments: object):
        began = time.perf_counter()
        with Child(name, [*WAGONWATCH, name, *map(str, arguments)], folder / f"{name}.log", env) as child:
            child.wait_until(lambda: sign in child.log.read_text())
            seconds[f"{name}, until serving"] = time.perf_counter() - began
            yield

    run("--help")
    run("simulate", data, "--wagons", wagons, "--days", days, "--seed", 23)
    run("train", data, "--out", model)
    run("features", data, "--at", END, "--out", folder / "features.csv")
    run("score", data, "--model", model, "--at", END, "--out", folder / "scores.csv")
    wagon = (folder / "scores.csv").read_text().splitlines()[1].partition(",")[0]
    run("explain", data, "--model", model, "--wagon", wagon, "--at", END)
    run("report", data, "--model", model, "--out", folder / "report")
    run("replay", data, "--model", model, "--from", LATE, "--out", folder / "alerts.jsonl")
    run("backtest", data, "--model", model, "--from", LATE)
    run("compare --quick --rows 5000 --draws 1", data)
    run("model import", outside_model(folder), data, "--out", folder / "imported")
    run("topics create")
    run("backfill", data, "--model", model)
    with start("run", "Serving.", "--model", model, "--clock", "events"):
        run("status", "--wait")
        run("status")
        run("export", "--out", folder / "live.csv")
        alerted = json.loads(run("alerts list", "--json").splitlines()[0])["subject"]
        run("alerts ack", alerted)
        run("alerts shelve", alerted, "--until", datetime.now(UTC).date() + timedelta(7))
        run("alerts close", alerted, "--finding", "worn")
        run("tail --from-start --limit 1")
        run("dead-letters list")
        run("dead-letters retry")
        run("model list")
        with start("serve", "http://", "--port", 0):
            pass
        run("model promote", folder / "imported")
        run("model rollback")
        run("tick", END)
    run("recover skip")
    run("send", data)
    run("recover rebuild", "--model", model, "--accept-loss")
    library = [sys.executable, Path(__file__).with_name("library.py"), data, model, END]
    calls = json.loads(subprocess.run(library, stdout=subprocess.PIPE, check=True).stdout)
    run("init", data, "--force")
    return seconds, calls


def main() -> None:
    columns = []
    with local_servers("apache") as servers, tempfile.TemporaryDirectory() as root:
        for wagons, days in FLEETS.values():
            (folder := Path(root, str(wagons))).mkdir()
            columns.append(
                time_fleet(folder, environment(prepare(*servers, f"fleet-{wagons}")), wagons, days)
            )
    for unit, tables in zip(("Seconds", "Milliseconds"), zip(*columns, strict=True), strict=True):
        print(f"| {unit} | {' | '.join(FLEETS)} |\n|{' --- |' * (len(FLEETS) + 1)}")
        for name in tables[0]:
            print(f"| `{name}` | {' | '.join(f'{table[name]:,.2f}' for table in tables)} |")
        print()


if __name__ == "__main__":
    main()
