"""A real Redis on loopback."""

import asyncio
import shutil
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.core.errors import UserError
from wagonwatch.local.cache import cached
from wagonwatch.local.processes import LOOPBACK, Server, free_port


def redis_program() -> Path:
    found = shutil.which("redis-server")
    if found:
        return Path(found)
    return fetched_program("redis", "redis-server >=7")


def fetched_program(name: str, package: str) -> Path:
    """The server of a conda-forge package such as `redis-server 7.0.*`, kept in the cache as `name`."""
    return cached(name, lambda prefix: _install(package, prefix)) / "bin" / "redis-server"


def _install(package: str, prefix: Path) -> None:
    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    with progress("Fetching Redis from conda-forge (first use only)"):
        try:
            # The caller's thread may be running an event loop already. Ctrl-C does not wait for this pool.
            with ThreadPool(1) as pool:
                pool.apply(asyncio.run, [install()])
        except Exception as error:  # rattler's errors have no common base.
            raise UserError(
                f"Redis could not be fetched from conda-forge ({error}). "
                "Check the network, or install Redis so that redis-server is on the PATH."
            ) from None


class RedisServer(Server):
    """It never evicts, and saves nothing unless `extra_args` say so: `["--appendonly", "yes"]`."""

    name = "Redis"

    def __init__(
        self, extra_args: Sequence[str] = (), port: int | None = None, program: Path | None = None
    ) -> None:
        super().__init__()
        self.extra_args = list(extra_args)
        self.program = program
        self.port = port or free_port()

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}"

    def _command(self) -> list[str | Path]:
        return [
            self.program or redis_program(),
            *("--bind", LOOPBACK, "--port", str(self.port), "--dir", self.folder),
            *("--save", "", "--maxmemory-policy", "noeviction"),
            *self.extra_args,
        ]

    def _ready(self, output: str) -> bool:
        # The log tells us whatever TLS or password `extra_args` set, and only once the data is loaded.
        return "Ready to accept connections" in output
