"""Time the commands and the Python API on a small and a large simulated fleet. It prints Markdown."""

import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lightgbm
import pandas as pd
import polars as pl
from bad_messages import send_bad_messages

from wagonwatch import cli
from wagonwatch.adapters.settings import Settings
from wagonwatch.forward.signing import SECRET
from wagonwatch.local.processes import Child
from wagonwatch.local.services import environment, local_servers, prepare

WAGONWATCH = [sys.executable, "-m", "wagonwatch"]
FLEETS = {"150 wagons × 300 days": (150, 300), "6,000 wagons × 500 days": (6000, 500)}
END, LATE = "2026-01-01", "2025-11-01"
ON_DATA = ("data", "--model", "model")
# They go at a pace that is set for them, or only wait for other programs.
UNTIMED = {"demo", "feed", "services"}
SOURCES = """
[sources.boxes]
path = "/boxes"
into = "telemetry"

[sources.boxes.fields]
wagon_id = "wagon_id"
time = "time"
odometer_km = "odometer_km"
distance_km = "distance_km"
readings.bearing_temp_c = "bearing_temp_c"
readings.wheel_impact_kn = "wheel_impact_kn"
"""


def outside_model(folder: Path) -> Path:
    """A model as a user would bring it, here one that imitates ours."""
    features, scores = (
        pd.read_csv(folder / f"{name}.csv", index_col="wagon_id") for name in ("features", "scores")
    )
    inputs, risks = features.select_dtypes("number"), scores["risk"][features.index]
    rows = lightgbm.Dataset(inputs, risks > risks.median())
    lightgbm.train({"objective": "binary", "verbose": -1}, rows).save_model(folder / "outside.txt")
    return folder / "outside.txt"


class Timer:
    """Runs commands in a folder, and keeps each one's seconds under its name."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.seconds: dict[str, float] = {}
        self._env = environment(settings) | {SECRET: "whsec_" + base64.b64encode(os.urandom(32)).decode()}

    def run(self, name: str, *arguments: object) -> str:
        """`name` is the start of the command line. What follows a comma in it is only a remark."""
        began = time.perf_counter()
        output = self.untimed(name, *arguments)
        self._note(name, began)
        return output

    def untimed(self, name: str, *arguments: object) -> str:
        command = _command(name, arguments)
        env = os.environ | self._env
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, timeout=600)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr}")
        return done.stdout

    @contextmanager
    def start(self, name: str, is_ready: str | Callable[[], bool], *arguments: object) -> Iterator[None]:
        """For a command that runs until it is stopped. A text is waited for in its log."""
        began = time.perf_counter()
        word = name.split()[0].rstrip(",")
        with Child(word, _command(name, arguments), self.folder / f"{word}.log", self._env) as child:
            child.wait_until(is_ready if callable(is_ready) else lambda: is_ready in child.log.read_text())
            self._note(name, began)
            yield

    def _note(self, name: str, began: float) -> None:
        self.seconds[name] = time.perf_counter() - began
        print(f"  {name}: {self.seconds[name]:.2f} s", file=sys.stderr)


def _command(name: str, arguments: tuple[object, ...]) -> list[str]:
    return [*WAGONWATCH, *name.partition(",")[0].split(), *map(str, arguments)]


@contextmanager
def webhook() -> Iterator[tuple[str, set[str]]]:
    """Its URL, and the ids of the messages that it has taken."""
    taken: set[str] = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(204)
            self.end_headers()
            taken.add(self.headers["webhook-id"])

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", taken
        server.shutdown()


def earlier_model(timer: Timer) -> Path:
    """One that leaves `retrain` some days to judge on. It is trained once, on the first fleet."""
    folder = timer.folder.parent / "earlier"
    if not folder.exists():
        timer.untimed("train --quick", "data", "--until", "2025-09-01", "--out", folder)
    return folder


def time_offline(timer: Timer, wagons: int, days: int) -> None:
    run = timer.run
    run("--help")
    run("simulate", "data", "--wagons", wagons, "--days", days, "--seed", 23)
    run("train", "data", "--out", "model")
    run("features", "data", "--at", END, "--out", "features.csv")
    run("score", *ON_DATA, "--at", END, "--out", "scores.csv")
    wagon = (timer.folder / "scores.csv").read_text().splitlines()[1].partition(",")[0]
    run("explain", *ON_DATA, "--wagon", wagon, "--at", END)
    run("report", *ON_DATA, "--out", "report")
    run("replay", *ON_DATA, "--from", LATE, "--out", "alerts.jsonl")
    run("backtest", *ON_DATA, "--from", LATE)
    run("compare --quick --rows 5000 --draws 1", "data")
    run("model import", outside_model(timer.folder), "data", "--out", "imported")
    run("retrain --quick", "data", "--against", earlier_model(timer), "--out", "challenger")
    run("archive --from", "data", "archive")
    run("score, on the archive", "archive", "--model", "model", "--at", END, "--out", "archived.csv")
    run("explain, on the archive", "archive", "--model", "model", "--wagon", wagon, "--at", END)


def time_bridge(timer: Timer) -> None:
    """The saved messages are the last ten days of telemetry, as one object for each row."""
    folder = timer.folder
    (folder / "sources.toml").write_text(SOURCES)
    rows = pl.read_csv(folder / "data" / "telemetry.csv", schema_overrides={"wagon_id": pl.String})
    rows = rows.filter(pl.col("time") >= "2025-12-22")
    rows.write_ndjson(folder / "saved.jsonl")
    rows.head(1).write_ndjson(folder / "one.json")
    timer.run("ingest --show-preset", "gcu-damage")
    timer.run("ingest --try", "boxes", "one.json", "sources.toml")
    timer.run("ingest --out", "bridged", "--from", "boxes", "saved.jsonl", "sources.toml")
    with timer.start("ingest, until serving", "Listening on", folder / "sources.toml", "--port", 0):
        pass


def time_live(timer: Timer, wagons: int) -> None:
    run = timer.run
    model = timer.folder / "model"
    run("topics create")
    run("topics repair")
    run("backfill", *ON_DATA)
    with timer.start("run, until serving", "Serving.", "--model", model, "--clock", "events"):
        run("status --wait")
        run("status")
        run("export", "--out", "live.csv")
        alerted = json.loads(run("alerts list", "--json").splitlines()[0])["subject"]
        with webhook() as (url, taken):
            count = json.loads(timer.untimed("status --json"))["open_alerts"]
            with timer.start(
                "forward --webhook, until it has posted each alert", lambda: len(taken) >= count, url
            ):
                pass
        run("alerts ack", alerted)
        run("alerts shelve", alerted, "--until", datetime.now(UTC).date() + timedelta(7))
        run("alerts close", alerted, "--finding", "worn")
        run("alerts reopen", alerted)
        run("tail --from-start --limit 1")
        run("model list")
        run("model export", "--out", "exported")
        with timer.start("serve, until serving", "http://", "--port", 0):
            pass
        run("model promote", "imported")
        run("model rollback")
        run("tick", END)
        send_bad_messages(timer.settings, timer.settings.names.telemetry, wagons)
        timer.untimed("status --wait")
        run("status, with a dead letter for each wagon")
        run("dead-letters list")
        run("dead-letters retry")
        timer.untimed("status --wait")
        run("dead-letters dismiss --all")
    run("recover skip")
    run("send", "data")
    # This archive lacks the export that was backfilled, which counts as a gap.
    run("archive --once", "from-kafka", "--accept-loss")
    run("recover rebuild", "--model", model, "--accept-loss")


def time_fleet(timer: Timer, wagons: int, days: int) -> tuple[dict, dict]:
    """Each command's seconds, and each call's milliseconds."""
    time_offline(timer, wagons, days)
    time_live(timer, wagons)
    time_bridge(timer)
    library = [
        sys.executable,
        Path(__file__).with_name("library.py"),
        timer.folder / "data",
        timer.folder / "model",
        END,
    ]
    calls = json.loads(subprocess.run(library, stdout=subprocess.PIPE, check=True).stdout)
    timer.run("init", "data", "--force")
    check_all_timed(timer.seconds)
    return timer.seconds, calls


def check_all_timed(seconds: dict[str, float]) -> None:
    names = []
    for name, command in cli.main.commands.items():
        names += [f"{name} {own}" for own in getattr(command, "commands", ())] or [name]
    timed = {name.partition(",")[0].partition(" --")[0] for name in seconds}
    if missing := set(names) - timed - UNTIMED:
        sys.exit(f"These commands are not timed: {', '.join(sorted(missing))}.")


def main() -> None:
    columns = []
    with local_servers("apache") as servers, tempfile.TemporaryDirectory() as root:
        for wagons, days in FLEETS.values():
            folder = Path(root, str(wagons))
            folder.mkdir()
            columns.append(time_fleet(Timer(folder, prepare(*servers, f"fleet-{wagons}")), wagons, days))
    for unit, tables in zip(("Seconds", "Milliseconds"), zip(*columns, strict=True), strict=True):
        print(f"| {unit} | {' | '.join(FLEETS)} |\n|{' --- |' * (len(FLEETS) + 1)}")
        for name in tables[0]:
            print(f"| `{name}` | {' | '.join(f'{table[name]:,.2f}' for table in tables)} |")
        print()


if __name__ == "__main__":
    main()
