"""Counting the fields of messages that no feature reads, so that a misspelt name shows."""

from collections import Counter

MAX_NAMES = 50
OTHER_NAMES = "(other names)"

_NAME_LENGTH = 64


class UnusedFields:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def count(self, table: str, name: str, times: int = 1) -> None:
        self._counts[f"{table}: {name[:_NAME_LENGTH]}"] += times

    def add_to(self, totals: dict[str, int]) -> None:
        """Move the counts into `totals`, which a producer of endless names cannot make grow."""
        for name, count in self._counts.items():
            key = name if name in totals or len(totals) < MAX_NAMES else OTHER_NAMES
            totals[key] = totals.get(key, 0) + count
        self._counts.clear()
