"""Partitions take turns, and work that waits for its commit is not lost."""

import asyncio
import sys
from datetime import UTC, datetime, timedelta

from tests.stream.live import latest_scores, produce
from wagonwatch.stream.scheduling import AlertPriority, BatchSlots

UNHURRIED = """
from wagonwatch.cli import main
from wagonwatch.stream.partition import task
from wagonwatch.stream.partition.intake import Intake
task._GATHER_SECONDS = task._LULL_SECONDS = task._HEARTBEAT_SECONDS = 600
apply = Intake.apply
def telling(intake, batch, *times):
    apply(intake, batch, *times)
    print("Applied" * len(batch), flush=True)
Intake.apply = telling
main()
"""


def test_a_score_that_is_still_gathering_is_delivered_at_a_stop(site, simulated):
    worker = site.worker(simulated.model, launcher=[sys.executable, "-c", UNHURRIED])
    worker.wait_until(lambda: worker.log.read_text().count("Serving.") == 4)
    event = {"wagon_id": "338735782231", "time": datetime.now(UTC) - timedelta(hours=1), "odometer_km": 5}
    produce(site.settings, ("telemetry", event))
    worker.wait_until(lambda: "Applied" in worker.log.read_text())
    assert not latest_scores(site.settings)
    worker.stop()
    assert latest_scores(site.settings)[event["wagon_id"]]["event_count"] == 1


def test_few_batches_are_in_hand_at_once_and_stuck_ones_lose_their_place():
    async def run():
        batch_slots, inside, most = BatchSlots(), set(), 0

        async def stuck():
            async with batch_slots.taken():
                await asyncio.Event().wait()

        async def batch(number):
            nonlocal most
            async with batch_slots.taken():
                inside.add(number)
                most = max(most, len(inside))
                await asyncio.sleep(0)
                inside.remove(number)

        tasks = [asyncio.create_task(stuck()) for _ in range(3)]
        await asyncio.gather(*map(batch, range(12)))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*map(batch, range(12)))
        return most

    assert asyncio.run(run()) == 3


def test_an_alert_that_cannot_be_delivered_does_not_stop_the_others():
    async def run():
        right, order = AlertPriority(), []

        async def other():
            await right.give_way()
            order.append("other")

        with right.taken(True):
            task = asyncio.create_task(other())
            await asyncio.sleep(0)
            order.append("alert")
            await task
        return order

    assert asyncio.run(run()) == ["alert", "other"]
