"""The error that users see."""

import difflib


class UserError(Exception):
    """A mistake or condition that the user can mend. The message gives the cause and the remedy."""


def suggest(given: object, choices: list[str]) -> str:
    close = difflib.get_close_matches(str(given), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices[:30])}."
