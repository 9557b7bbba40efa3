"""Commands that only ask Redis or Kafka do not wait for the libraries that score wagons."""

import socket
import subprocess
import sys

import pytest

HEAVY = {"numba", "polars", "lightgbm", "rich"}


@pytest.mark.parametrize(
    ("command", "also_without"),
    [
        ("status", set()),
        ("tick 2026-01-01", {"numpy", "redis"}),
        ("alerts list", {"kafka", "aiokafka"}),
        ("alerts ack W1 --by Kim", set()),
        ("model list", {"kafka", "aiokafka"}),
        ("dead-letters list", {"numpy"}),
        ("dead-letters retry", {"numpy"}),
        ("tail", {"numpy", "redis"}),
    ],
)
def test_a_light_command_imports_no_heavy_library(command, also_without):
    # A port of our own on which nothing listens, so that the command ends once it has imported its work.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        servers = ["--kafka", address, "--redis", f"redis://{address}"]
        run = [sys.executable, "-X", "importtime", "-m", "wagonwatch", *command.split(), *servers]
        lines = subprocess.run(run, capture_output=True, text=True, timeout=60).stderr.splitlines()
    assert lines[-1].startswith("Error: Cannot reach")
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "pydantic" in imported
    assert not imported & (HEAVY | also_without)
