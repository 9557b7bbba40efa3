"""Messages on their way to a webhook: whose turn it is, and when to give one up. It reads no clock."""

import heapq
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

from wagonwatch.forward.endpoint import backoff

LONGEST_WAIT = 300
LONGEST_PAUSE = 60
# A receiver that has rejected a message for this long is believed, even if it has taken no other.
PATIENCE = 3600


class Answer(Enum):
    TAKEN = auto()
    # It finds fault with the request.
    REJECTED = auto()
    FAILED = auto()
    # It cannot be reached, or is overloaded.
    AWAY = auto()
    THROTTLED = auto()


# After this many failures that are its own fault, a message is given up.
_STRIKES = {Answer.REJECTED: 3, Answer.FAILED: 12, Answer.AWAY: 12}


@dataclass(eq=False)
class PendingMessage:
    id: str
    wagon_id: str
    body: bytes
    partition: int = 0
    offset: int = 0
    failures: int = 0
    failing_since: float = 0
    # Failures that the message itself must be blamed for.
    strikes: int = 0
    due: float = 0


class Backlog:
    """A queue for each wagon, so that a message which fails holds up that wagon alone."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[PendingMessage]] = {}
        self._size = 0
        # When the receiver last took a message.
        self._taken_at = float("-inf")
        self._paused_until = float("-inf")
        self._pauses = 0

    def __len__(self) -> int:
        return self._size

    def add(self, message: PendingMessage) -> None:
        self._queues.setdefault(message.wagon_id, deque()).append(message)
        self._size += 1

    def due(self, now: float, most: int) -> list[PendingMessage]:
        if now < self._paused_until:
            return []
        heads = (queue[0] for queue in self._queues.values() if queue[0].due <= now)
        return heapq.nsmallest(most, heads, key=lambda message: (message.due, message.offset))

    def oldest(self) -> dict[int, int]:
        """For each partition, the first offset that is still owed."""
        offsets: dict[int, int] = {}
        for queue in self._queues.values():
            for message in queue:
                offsets[message.partition] = min(
                    message.offset, offsets.get(message.partition, message.offset)
                )
        return offsets

    def remove(self, message: PendingMessage) -> None:
        queue = self._queues[message.wagon_id]
        queue.remove(message)
        self._size -= 1
        if not queue:
            del self._queues[message.wagon_id]

    def settle(
        self, answers: dict[PendingMessage, Answer], now: float, retry_after: float = 0
    ) -> list[PendingMessage]:
        """Note a round's answers. Returns those to give up, which stay here until they are removed."""
        kinds = set(answers.values())
        if Answer.TAKEN in kinds:
            self._taken_at = now
            self._pauses = 0
        if Answer.THROTTLED in kinds or kinds == {Answer.AWAY}:
            self._pauses += 1
            self._paused_until = now + max(backoff(self._pauses, LONGEST_PAUSE), retry_after)
        given_up = []
        for message, answer in answers.items():
            if answer is Answer.TAKEN:
                self.remove(message)
            elif self._fail(message, answer, now, retry_after):
                given_up.append(message)
        return given_up

    def _fail(self, message: PendingMessage, answer: Answer, now: float, retry_after: float) -> bool:
        """Schedule its next try. Returns whether to give it up."""
        if not message.failures:
            message.failing_since = now
        message.failures += 1
        message.due = now + max(backoff(message.failures, LONGEST_WAIT), retry_after)
        if answer is Answer.THROTTLED:
            return False
        # A receiver that takes nothing is down or has the wrong secret, which is no fault of the message.
        takes_others = self._taken_at >= message.failing_since
        long_rejected = answer is Answer.REJECTED and now - message.failing_since >= PATIENCE
        if takes_others or long_rejected:
            message.strikes += 1
        return message.strikes >= _STRIKES[answer]
