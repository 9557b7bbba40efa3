"""A simulated fleet with its model, and the installed command as a user runs it."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from wagonwatch.adapters.files import read_fleet
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.model_folder import load_model, write_model
from wagonwatch.local.processes import Child
from wagonwatch.local.services import environment
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.training.pipeline import train

WAGONWATCH = [sys.executable, "-m", "wagonwatch"]


@dataclass(frozen=True)
class Simulated:
    data: Path
    model: Path
    end: str = "2026-01-01T00:00:00Z"

    def load(self):
        return load_model(self.model)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """300 wagons over 300 days, with a model trained on them. Tests must not change these folders."""
    root = tmp_path_factory.mktemp("simulated")
    write_simulation(root / "data", wagons=300, days=300, seed=1)
    fleet, text = read_fleet(root / "data")
    write_model(train(fleet, text, open_timeline(root / "data", fleet), quick=True), root / "model")
    return Simulated(root / "data", root / "model")


def wagonwatch(*arguments, env=None, check=True, timeout=180):
    """Run a command to its end."""
    command = [*WAGONWATCH, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=timeout
    )
    if check:
        assert done.returncode == 0, done.stderr
    return done


class Site:
    """Commands and workers that all point at one Kafka, Redis and prefix."""

    def __init__(self, settings, folder, env=None):
        self.settings, self.folder, self.env = settings, folder, environment(settings) | (env or {})
        self._children, self._numbers = ExitStack(), count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._children.close()

    def run(self, *arguments, **options):
        return wagonwatch(*arguments, env=self.env, **options)

    def start(self, *arguments, env=None, launcher=WAGONWATCH):
        """A command that keeps running. Its output is in the file `.log` of the result."""
        log = self.folder / f"{Path(arguments[0]).name}-{next(self._numbers)}.log"
        child = Child(arguments[0], [*launcher, *map(str, arguments)], log, self.env | (env or {}))
        self._children.callback(child.kill)
        return child

    def worker(self, model, *arguments, clock="events", **options):
        return self.start("run", "--model", model, "--clock", clock, *arguments, **options)

    def drain(self, timeout=120):
        """Wait until all is processed and delivered, and return the status."""
        done = self.run("status", "--wait", "--json", "--timeout", timeout, check=False, timeout=timeout + 60)
        assert done.returncode == 0, "\n".join([done.stderr[-300:], *self._last_lines()])
        return json.loads(done.stdout)

    def _last_lines(self):
        return [f"{log.name}: {log.read_text()[-600:]}" for log in sorted(self.folder.glob("run-*.log"))]


@pytest.fixture
def site(settings, tmp_path):
    with Site(settings, tmp_path) as site:
        yield site
