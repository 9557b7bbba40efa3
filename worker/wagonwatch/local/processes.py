"""Child processes that never outlive their parent, and servers built on them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from wagonwatch.core.errors import UserError

LOOPBACK = "127.0.0.1"

# The kernel closes this shell's input when our process ends, however it ends. It then kills its own group.
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0")


class Child:
    """A program, started at once, whose output is appended to `log`. `env` adds to our environment.

    It runs in a process group of its own, so Ctrl-C reaches only the parent, which stops its children in
    order. The whole group is killed when the parent ends, even by `kill -9`.
    """

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            with log.open("ab") as output:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env={**os.environ, **(env or {})},
                    process_group=self._watchdog.pid,
                )
        except BaseException:
            self._end_group()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def check(self) -> None:
        """Raise, with the end of the log, if the program has ended."""
        if self.returncode is not None:
            raise self._failure(f"stopped with status {self.returncode}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:g} s")
            time.sleep(0.02)

    def finish(self) -> None:
        """Wait for the program to end by itself, and raise if it failed."""
        if self._process.wait():
            self.check()

    def stop(self, grace: float = 20) -> None:
        """SIGTERM, then SIGKILL after `grace` seconds."""
        try:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._end_group()
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _end_group(self) -> None:
        if self._watchdog.returncode is None:
            self._watchdog.communicate(b"\n")

    def _failure(self, what: str) -> UserError:
        lines = self.log.read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
        return UserError("\n".join([f"{self.name} {what}. The end of its log:", *lines]))


class Server(ABC):
    """A server with a temporary folder. Inside `with`, it can be stopped or killed and started again."""

    name: str

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="wagonwatch-"))
        self._child: Child | None = None

    @abstractmethod
    def _command(self) -> Sequence[str | Path]:
        """Prepare the folder, and say what to run."""

    @abstractmethod
    def _ready(self, output: str) -> bool:
        """Whether it serves, given what it has printed since this start."""

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    @property
    def pid(self) -> int:
        return self._running.pid

    def launch(self) -> None:
        """Start without waiting, so that several servers can start side by side."""
        if self._child is None or self._child.returncode is not None:
            self.kill()
            self._log_start = self.log.stat().st_size if self.log.exists() else 0
            self._child = Child(self.name, self._command(), self.log)

    def start(self) -> None:
        self.launch()
        self._running.wait_until(
            lambda: self._ready(self.log.read_bytes()[self._log_start :].decode(errors="replace"))
        )

    def check(self) -> None:
        self._running.check()

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def close(self) -> None:
        # The data goes too, so an orderly shutdown would only cost time.
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _running(self) -> Child:
        if self._child is None:
            raise RuntimeError(f"{self.name} has not been started")
        return self._child


_given_ports: set[int] = set()


def free_port() -> int:
    """A free loopback port, never the same twice: an earlier one may be waiting for its server."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe:
            _, port = probe.getsockname()
        if port not in _given_ports:
            _given_ports.add(port)
            return int(port)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Leave the block quietly, running its clean-up, on Ctrl-C, SIGTERM or a closed terminal."""

    def interrupt(*_: object) -> None:
        for number in before:  # A second Ctrl-C must not cut the clean-up short.
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respect nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.getsignal(number) for number in numbers}
    try:
        for number in before:
            signal.signal(number, interrupt)
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
