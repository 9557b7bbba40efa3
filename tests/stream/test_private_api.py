"""A library whose internals have moved is refused at start-up, by name."""

import pkgutil

import pytest
from aiokafka.consumer.fetcher import PartitionRecords

from wagonwatch.adapters.kafka import admin, compat
from wagonwatch.adapters.private_api import check_targets
from wagonwatch.adapters.settings import Settings
from wagonwatch.cli.app import run_async
from wagonwatch.core.errors import UserError
from wagonwatch.stream import faust_compat

LIBRARIES = {"aiokafka": compat, "faust-streaming": faust_compat, "kafka-python": admin}


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_installed_libraries_have_every_target(library):
    check_targets(library, LIBRARIES[library].TARGETS)


def test_the_patches_leave_their_targets_recognisable():
    compat.install()
    check_targets("aiokafka", compat.TARGETS)


def test_aiokafka_is_refused_if_it_no_longer_calls_what_we_patch(monkeypatch):
    monkeypatch.setattr(PartitionRecords, "_unpack_records", lambda self: self._build_record())
    with pytest.raises(UserError, match=r"aiokafka \d.*_unpack_records no longer uses _consumer_record"):
        compat.install.__wrapped__()


def test_faust_is_refused_before_the_group_is_joined(monkeypatch):
    thread = pkgutil.resolve_name("faust.transport.drivers.aiokafka:AIOKafkaConsumerThread")
    monkeypatch.delattr(thread, "_create_consumer")

    async def join():
        async with faust_compat.group_membership(None, None, None, None):
            pass

    with pytest.raises(UserError, match=r"faust-streaming \d.*it has no .*_create_consumer"):
        run_async(join())


def test_kafka_python_is_refused_before_it_connects(monkeypatch):
    monkeypatch.delitem(admin.KafkaConsumer.DEFAULT_CONFIG, "kafka_client")
    # With no broker named, nothing could be reached even without the check.
    with pytest.raises(UserError, match=r"kafka-python \d.*no longer uses kafka_client"):
        admin.is_embedded(Settings(kafka=","))
