"""The demo: the real commands, one after another, on a simulated fleet and local services."""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from wagonwatch.adapters.kafka.alert_topic import follow_alerts
from wagonwatch.adapters.terminal.alert_text import describe_alert
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.local.processes import Child, until_stopped
from wagonwatch.local.services import environment, local_services

T = TypeVar("T")

_HISTORY_DAYS = 450
_LIVE_DAYS = 180
_DAYS_PER_MINUTE = 4
# The backfill raises many alerts at once. This many are printed, and the dashboard has the rest.
_SHOWN_AT_FIRST = 3


class _Commands:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._cleanup = cleanup
        self.env: dict[str, str] = {}

    def python(self, name: str, *arguments: object) -> Child:
        child = Child(name, [sys.executable, *map(str, arguments)], self._folder / f"{name}.log", self.env)
        self._cleanup.callback(child.kill)
        return child

    def start(self, command: str, *arguments: object) -> Child:
        return self.python(command, "-m", "wagonwatch", command, *arguments)


def run_demo(broker: str, wagons: int, port: int, alerts: int | None, show: Callable[[str], None]) -> None:
    """Until stopped, or until it has shown this many `alerts` from the live feed."""
    today = datetime.now(UTC).date()
    live_from = today - timedelta(_LIVE_DAYS)
    with (
        until_stopped(),
        tempfile.TemporaryDirectory(prefix="wagonwatch-demo-") as name,
        ExitStack() as cleanup,
    ):
        folder = Path(name)
        data = folder / "data"
        model = folder / "model"
        commands = _Commands(folder, cleanup)
        # The first run compiles two sets of kernels. Training needs the other set first.
        compiling = commands.python("compile", "-m", "wagonwatch.local.compile_trees")
        with progress(f"Simulating {wagons:,} wagons, and starting Redis and the {broker} broker"):
            days = _HISTORY_DAYS + _LIVE_DAYS
            simulating = commands.start("simulate", data, "--wagons", wagons, "--days", days, "--end", today)
            settings = cleanup.enter_context(local_services(broker))
            commands.env = environment(settings)
            simulating.finish()
        with progress("Training a model on the simulated history (the first run also compiles)"):
            commands.start("train", data, "--out", model, "--until", live_from, "--quick").finish()
            compiling.finish()
        with progress("Loading the history"):
            commands.start("backfill", data, "--model", model, "--until", live_from).finish()
        with progress("Starting the worker and the dashboard"):
            dashboard = commands.start("serve", "--port", port)
            worker = commands.start("run", "--model", model, "--clock", "events")
            caught_up = commands.start("status", "--wait")
            worker.wait_until(lambda: caught_up.returncode is not None)
            caught_up.finish()
            dashboard.wait_until(lambda: _address(dashboard))
        batches = cleanup.enter_context(closing(follow_alerts(settings, from_start=True)))
        standing = [message for batch in _until_quiet(batches) for _, message in batch]
        standing.sort(key=lambda message: -message["data"]["risk"])
        show(f"\nAll data is simulated. {len(standing)} alerts are open; the most urgent:\n")
        for message in _first_shown(standing):
            show(describe_alert(message))
        show(f"\nDashboard: {_address(dashboard)}")
        variables = " ".join(f"{key}={value}" for key, value in commands.env.items())
        show(f"For commands in another terminal: export {variables}")
        show(f"Events now arrive at {_DAYS_PER_MINUTE} days a minute. Ctrl-C stops everything.\n")
        feed = commands.start("feed", data, "--from", live_from, "--days-per-minute", _DAYS_PER_MINUTE)
        shown = 0
        playing = True
        for batch in batches:
            for _, message in batch:
                show(describe_alert(message))
                shown += 1
                if shown == alerts:
                    return
            worker.check()
            dashboard.check()
            if playing and feed.returncode is not None:
                feed.finish()
                notice("The simulated feed has reached today. The dashboard stays up until Ctrl-C.")
                playing = False


def _first_shown(by_risk: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The highest risks, but first of all one alert that a rule holds, if there is any."""
    by_rule = [m for m in by_risk if any(trigger["type"] == "rule" for trigger in m["data"]["triggers"])][:1]
    others = [message for message in by_risk if message not in by_rule]
    return (by_rule + others)[:_SHOWN_AT_FIRST]


def _address(dashboard: Child) -> str | None:
    found = re.search(r"http://[\w.]+:\d+", dashboard.log.read_text(encoding="utf-8"))
    return found and found[0]


def _until_quiet(batches: Iterator[list[T]]) -> Iterator[list[T]]:
    empty = 0
    while empty < 4:
        batch = next(batches)
        empty = 0 if batch else empty + 1
        yield batch
