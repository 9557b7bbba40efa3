"""Applying one function to many shares: in turn, on this machine's cores, or on a Dask cluster."""

import asyncio
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial
from pathlib import Path
from types import FrameType
from typing import Any, Self, TypeVar

import cloudpickle

from wagonwatch.adapters.terminal.progress import giving_notices_once, holding_notices, notice, progress
from wagonwatch.adapters.tuning import collect_garbage_seldom
from wagonwatch.core.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Shares under way for each process. Results are taken in order, so this bounds those that wait in memory.
_AHEAD = 2
_advance: ContextVar[Callable[[float], None]] = ContextVar("advance", default=lambda _part: None)


def share_progress(total: float) -> Callable[[float], None]:
    """For a function of a share to call with each amount done of its `total`. It shows if run in turn."""
    advance = _advance.get()
    return lambda done: advance(done / total) if total else None


class Runner:
    """Runs in turn, or in so many further `processes`. With None, there is one for each core.

    Processes, and a folder inside `scratch`, are made only when a history needs them. Both end with the
    `with` block.
    """

    is_remote = False

    def __init__(self, processes: int | None = 1, scratch: Path | None = None) -> None:
        self._wanted_processes = processes
        self._scratch_parent = scratch
        self._resources = ExitStack()
        self._is_cancelled = False

    def __enter__(self) -> Self:
        self._resources.enter_context(giving_notices_once())
        # By default, SIGTERM ends a process with no clean-up, which would leave gigabytes behind.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _exit_on_signal)
            self._resources.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @cached_property
    def _processes(self) -> int:
        # Unlike Python's own count, this one knows a container's limit. It is slow to import.
        from joblib import cpu_count

        return self._wanted_processes or int(cpu_count())

    @cached_property
    def scratch(self) -> Path:
        """A folder of this run's own, for files that the functions of shares may read."""
        folder = tempfile.TemporaryDirectory(prefix="wagonwatch-", dir=self._scratch_parent)
        return Path(self._resources.enter_context(folder)).absolute()

    async def in_thread(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """As `asyncio.to_thread`, but if it is cancelled the work stops at its next share or chunk."""
        try:
            return await asyncio.to_thread(work, *arguments)
        except asyncio.CancelledError:
            self._is_cancelled = True
            raise

    def stop_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise asyncio.CancelledError

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], doing: str, *, brief: bool = False
    ) -> Iterator[Result]:
        """The results, in order. `brief` work shows progress only if there are several items.

        The function's notices are given here. Within the `with` block, each is given only once.
        """
        for result, notices in self._map(partial(_with_notices, function), items, doing, brief):
            for text in notices:
                notice(text)
            yield result

    def _map(
        self, function: Callable[[Item], Result], items: Sequence[Item], doing: str, brief: bool
    ) -> Iterator[Result]:
        is_shown = len(items) > 1 or not brief
        with progress(doing, len(items)) if is_shown else nullcontext(lambda _done: None) as advance:
            if self.is_remote or (len(items) > 1 and self._processes > 1):
                for result in self._side_by_side(function, items):
                    self.stop_if_cancelled()
                    advance(1)
                    yield result
            else:
                for item in items:
                    self.stop_if_cancelled()
                    yield _in_turn(function, item, advance)

    def _side_by_side(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        # Formulas are compiled to closures, which plain pickle refuses.
        packed = cloudpickle.dumps(function)
        under_way: deque[Future[Result]] = deque()
        try:
            for item in items:
                under_way.append(self._executor.submit(_call, packed, cloudpickle.dumps(item)))
                if len(under_way) >= _AHEAD * self._slots():
                    yield self._result(under_way.popleft())
            while under_way:
                yield self._result(under_way.popleft())
        finally:
            for future in under_way:
                future.cancel()

    def _slots(self) -> int:
        """How many shares can be worked on at once."""
        return self._processes

    @cached_property
    def _executor(self) -> Executor:
        # Polars and OpenMP have threads running, so a fork could deadlock.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(self._processes, context, _start_process, (self.scratch,))
        self._resources.callback(pool.shutdown, cancel_futures=True)
        return pool

    def _result(self, future: Future[Result]) -> Result:
        try:
            return future.result()
        except BrokenProcessPool:
            raise UserError(
                "A process died while working on a share of the wagons, most likely for lack of memory. "
                "Allow 2 GB for each, or use fewer with --processes."
            ) from None


@contextmanager
def writing_scratch(path: Path) -> Iterator[None]:
    """Polars does not say which file it could not write."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"The temporary file {path} cannot be written: {error}. Give a larger folder as --scratch."
        ) from None


def _with_notices(function: Callable[[Item], Result], item: Item) -> tuple[Result, list[str]]:
    with holding_notices() as notices:
        return function(item), notices


def _in_turn(function: Callable[[Item], Result], item: Item, advance: Callable[[float], None]) -> Result:
    shown = 0.0

    def advance_within(part: float) -> None:
        nonlocal shown
        shown += part
        advance(part)

    token = _advance.set(advance_within)
    try:
        result = function(item)
    finally:
        _advance.reset(token)
    advance(1 - shown)
    return result


def _call(function: bytes, item: bytes) -> Any:
    return cloudpickle.loads(function)(cloudpickle.loads(item))


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def _start_process(scratch: Path) -> None:
    collect_garbage_seldom()
    # Ctrl-C reaches every process. The command alone answers it, and stops the others.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Each process has a core to itself. Polars reads this when it is first used.
    os.environ["POLARS_MAX_THREADS"] = "1"
    threading.Thread(target=_end_with_command, args=(scratch,), daemon=True).start()


def _end_with_command(scratch: Path) -> None:
    """A command that is killed can neither stop its processes nor remove its files."""
    command = multiprocessing.parent_process()
    assert command is not None
    command.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
