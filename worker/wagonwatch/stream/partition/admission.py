"""Limits on what a partition takes in: how many wagons, and what share of its input is being refused."""

import math
from collections import Counter
from collections.abc import Collection

from wagonwatch.core.events.batch import Events
from wagonwatch.stream.input.batch import Rejected
from wagonwatch.stream.input.decode import CONTROLS
from wagonwatch.stream.partition.dead_letters import OutcomeCounts

# More than the wagons of any railway, so that only a producer of endless ids meets it.
MAX_WAGONS = 2_000_000
NO_ROOM_FOR_WAGON = Rejected(
    "too_many",
    "Its wagon is new, and the fleet already has as many as `--max-wagons` allows. "
    "Check that its source does not make up ids.",
)

# About how many of a partition's last messages on a topic tell whether it is being refused.
_RECENT = 50


def share_of_wagons(max_wagons: int, partitions: int) -> int:
    """A partition's share, and five standard deviations more, since ids never spread quite evenly."""
    share = max_wagons / partitions
    return math.ceil(share + 5 * math.sqrt(share * (1 - 1 / partitions)))


def find_unadmitted(events: Events, known: Collection[str], limit: int) -> list[int]:
    """The rows whose wagons would be more than `limit`."""
    room = limit - len(known)
    if len(events) <= room:
        return []
    admitted: set[str] = set()
    refused = []
    for row, wagon in enumerate(events.rows["wagon"].tolist()):
        wagon_id = events.wagon_ids[wagon]
        if wagon_id in known or wagon_id in admitted:
            continue
        if len(admitted) < room:
            admitted.add(wagon_id)
        else:
            refused.append(row)
    return refused


def update_recent(recent: dict[str, list[float]], counts: OutcomeCounts, topics: tuple[str, ...]) -> None:
    """`recent` has, by topic, a running count of its last messages and of the dead letters among them."""
    messages: Counter[int] = Counter()
    refused: Counter[int] = Counter()
    for (stream, outcome), count in counts.items():
        if count and stream != CONTROLS and outcome != "forwarded":
            messages[stream] += count
            refused[stream] += 0 if outcome in ("applied", "repeat") else count
    for stream, count in messages.items():
        new = min(count, _RECENT)
        kept = 1 - new / _RECENT
        old_messages, old_refused = recent.get(topics[stream], (0, 0))
        recent[topics[stream]] = [
            old_messages * kept + new,
            old_refused * kept + new * refused[stream] / count,
        ]
