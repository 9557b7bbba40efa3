"""Loaded once by the process that forks the tests' commands: the product, warmed up, with traps set in it.

A trap wraps a method. When the test has named its point, the process sends itself a signal there.
Signal 0 makes it lose Kafka's reply instead.
"""

import asyncio
import functools
import os
import sys
import threading
from multiprocessing import parent_process

import faust
import uvloop  # noqa: F401
from aiokafka import AIOKafkaClient, AIOKafkaProducer, errors
from aiokafka.protocol.produce import ProduceRequest

import wagonwatch.adapters.logs
import wagonwatch.admin.status  # noqa: F401
from tests.archive.traps import set_archive_traps
from tests.faults.traffic import model_files
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.admin.rebuild import lease, writer
from wagonwatch.admin.rebuild import run as rebuild  # noqa: F401
from wagonwatch.cli import main
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import SECOND
from wagonwatch.core.warm_up import warm_up
from wagonwatch.stream.group import Group
from wagonwatch.stream.partition import stray_fetcher
from wagonwatch.stream.partition.outbox import OutboxRelay
from wagonwatch.stream.worker import Worker

warm_up(ModelRuntime(open_model(model_files(), "the tests")))
faust.App("imports-the-rest").finalize()


def _has_alerts(store, transaction):
    return any(command[1] == store.keys.alert_states for command in transaction.commands)


def _carries_alerts(client, node, request, **_):
    return isinstance(request, ProduceRequest) and any(
        name.endswith(".alerts") for name, _ in request._topics
    )


def _to(ending):
    return lambda *arguments, **_: any(isinstance(a, str) and a.endswith(ending) for a in arguments)


# Each point: the method, whether the trap comes before or after it, and for which calls.
_POINTS = {
    "before-commit": (PartitionStore, "commit", "before", _has_alerts),
    "commit-checked": (
        PartitionStore,
        "_check_owner",
        "after",
        lambda store, asker: asker is not store.client,
    ),
    "after-commit": (PartitionStore, "commit", "after", _has_alerts),
    "alerts-queued": (AIOKafkaProducer, "send_batch", "after", _to(".alerts")),
    # Past the worker's last check, so the same as a request that the network holds up.
    "alerts-in-flight": (AIOKafkaClient, "send", "before", _carries_alerts),
    "before-scores": (Broker, "send", "before", _to(".scores")),
    "after-forwarding": (Broker, "send", "after", _to(".telemetry")),
    "after-alerts-topic": (Broker, "send", "after", _to(".alerts")),
    "after-stream": (AlertStream, "append", "after", lambda _, alerts, offset: alerts),
    "after-scores": (Broker, "send", "after", _to(".scores")),
    "after-delivery": (OutboxRelay, "deliver_rest", "after", lambda _, outbox, scores: outbox.scored),
    "after-claim": (PartitionStore, "claim", "after", lambda *_: True),
    "after-reading-published": (OutboxRelay, "read_published", "after", lambda *_: True),
    "after-clearing": (writer, "_clear", "after", lambda store: store.number == 1),
}


def _set_trap(order, point, owner, name, when, applies):
    method = getattr(owner, name)

    def spring():
        wanted, _, number = order.value.decode().partition(" ")
        if wanted == point:
            order.value = b""
            if number == "0":
                raise errors.RequestTimedOutError
            os.kill(os.getpid(), int(number))

    @functools.wraps(method)
    async def trapped(*arguments, **options):
        armed = applies(*arguments, **options)
        if armed and when == "before":
            spring()
        result = await method(*arguments, **options)
        if armed and when == "after":
            spring()
        return result

    setattr(owner, name, trapped)


def _set_stall(order):
    fetch = Group._fetch

    async def stalling(*arguments):
        if order.value.startswith(b"fetch-hangs"):
            await asyncio.Event().wait()
        if order.value.startswith(b"fetch-brings-nothing"):
            return await asyncio.sleep(0.1, {})
        return await fetch(*arguments)

    Group._fetch = stalling


def _set_bug(order):
    assign = Worker._assign

    def faulty(*arguments):
        if order.value.startswith(b"bug-in-a-rebalance"):
            raise ZeroDivisionError
        assign(*arguments)

    Worker._assign = faulty


def _remove_fencing():
    check = PartitionStore._check_owner

    async def outside_commits_only(store, client):
        if client is store.client:
            await check(store, client)

    PartitionStore._check_owner = outside_commits_only


def run(arguments, environment, log, order, fenced):
    os.environ.update(environment)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)
    threading.Thread(target=lambda: (parent_process().join(), os._exit(1)), daemon=True).start()
    for point, place in _POINTS.items():
        _set_trap(order, point, *place)
    _set_stall(order)
    _set_bug(order)
    set_archive_traps(order)
    if not fenced:
        _remove_fencing()
    lease._LEASE_SECONDS = 4
    if "BACKLOG_SECONDS" in environment:
        stray_fetcher._BEHIND = int(environment["BACKLOG_SECONDS"]) * SECOND
    main(arguments, "wagonwatch")
