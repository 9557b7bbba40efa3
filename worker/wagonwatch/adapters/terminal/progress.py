"""Progress and notices, on standard error so that output can be piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOG_SECONDS = 30
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)
_given: ContextVar[set[str] | None] = ContextVar("given", default=None)


def notice(text: str) -> None:
    held = _held.get()
    given = _given.get()
    if held is not None:
        held.append(text)
    elif given is None or text not in given:
        print(text, file=sys.stderr)
        if given is not None:
            given.add(text)


@contextmanager
def giving_notices_once() -> Iterator[None]:
    """For a command, which may meet the same thing in each share, or read its data more than once."""
    token = _given.set(set())
    try:
        yield
    finally:
        _given.reset(token)


def _show_step(text: str) -> None:
    """Unlike a notice, a step is shown each time that it is taken."""
    if _held.get() is None:
        print(text, file=sys.stderr)


@contextmanager
def holding_notices() -> Iterator[list[str]]:
    """Put the notices of this thread in a list, for work whose standard error the user may not see."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def progress(doing: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, or a line now and then elsewhere. Call the result with each amount done."""
    if not sys.stderr.isatty():
        _show_step(f"{doing}...")
        yield _Log(doing, total).advance
        return
    # Every command gives notices, and few of them show a bar.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    label = TextColumn("{task.description}", markup=False)
    with Progress(label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), console=console) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda done: bar.advance(task, done)
        bar.update(task, total=1, completed=1)


class _Log:
    def __init__(self, doing: str, total: float | None) -> None:
        self._doing = doing
        self._total = total
        self._done = 0.0
        self._told_at = time.monotonic()

    def advance(self, done: float) -> None:
        self._done += done
        if self._total and time.monotonic() - self._told_at >= _LOG_SECONDS:
            self._told_at = time.monotonic()
            _show_step(f"{self._doing}: {min(self._done / self._total, 1):.0%}")
