"""Progress and notices, on standard error so that output can be piped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notice(text: str) -> None:
    _console.print(text)


@contextmanager
def progress(doing: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, or one line elsewhere. Call the result with each amount done."""
    if not _console.is_terminal:
        notice(f"{doing}...")
        yield lambda _done: None
        return
    label = TextColumn("{task.description}", markup=False)
    with Progress(label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), console=_console) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda done: bar.advance(task, done)
        bar.update(task, total=1, completed=1)
