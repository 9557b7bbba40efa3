"""Counts in the English of commands and logs. Alerts take their plurals from their language's file."""


def counted(count: int, noun: str) -> str:
    """`1 event`, or `1,200 events`. The noun's plural must be made with an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
