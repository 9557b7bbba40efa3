"""The clients' timeouts, as settings."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest

from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.adapters.settings import Settings
from wagonwatch.cli.app import run_async
from wagonwatch.core.errors import UserError


@contextmanager
def paused(server, seconds):
    os.kill(server.pid, signal.SIGSTOP)
    timer = threading.Timer(seconds, os.kill, (server.pid, signal.SIGCONT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        os.kill(server.pid, signal.SIGCONT)


def test_a_command_gives_up_on_a_silent_broker_after_the_time_to_connect(cluster):
    with paused(cluster.kafka, 3):
        cluster.environment["WAGONWATCH_KAFKA_CONNECT_SECONDS"] = "1"
        assert "did not answer" in cluster.run("status", fails=True)
        cluster.environment["WAGONWATCH_KAFKA_CONNECT_SECONDS"] = "60"
        cluster.run("status")


def test_a_request_is_given_up_after_its_time(cluster):
    async def ask():
        async with open_broker(cluster.settings.model_copy(update={"kafka_request_seconds": 1})) as broker:
            with paused(cluster.kafka, 8):
                await broker.ends(broker.inputs_of(0))

    with pytest.raises(UserError, match="in 1000 ms"):
        run_async(ask())


def test_a_connection_may_not_count_as_idle_while_a_request_waits():
    with pytest.raises(UserError, match="IDLE_SECONDS must be above"):
        Settings.load(kafka_request_seconds=200)
