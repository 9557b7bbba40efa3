"""A connection that the broker resets just before the client writes to it."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager, suppress

import pytest
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.cli.app import run_async
from wagonwatch.local.processes import LOOPBACK

NO_LINGER = struct.pack("ii", 1, 0)


@asynccontextmanager
async def line_to(port):
    """Yields a port that leads to this one, and a function that resets the connection made to it."""
    clients = []

    async def carry(reader, writer):
        with suppress(OSError, RuntimeError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        clients.append(writer)
        replies, requests = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(carry(reader, requests), carry(replies, writer))

    def reset():
        (client,) = clients
        client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
        client.transport.abort()

    async with await asyncio.start_server(connect, LOOPBACK) as server:
        yield server.sockets[0].getsockname()[1], reset


def test_a_reset_is_an_outage_in_whichever_turn_of_the_loop_it_is_met(kafka, settings):
    """Any other error would end the client's metadata task, and the worker would never rejoin its group."""

    async def ask_after(turns):
        async with line_to(int(kafka.address.rpartition(":")[2])) as (port, reset):
            connection = await create_conn(LOOPBACK, port)
            reset()
            for _ in range(turns):
                await asyncio.sleep(0)
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest([]))

    async def ask():
        async with open_broker(settings):
            for turns in range(8):
                await ask_after(turns)

    run_async(ask())
