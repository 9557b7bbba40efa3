"""Install from conda-forge, into the given folder, the programs that check deployments, and an S3 server."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str) -> None:
    wanted = ["docker-compose >=2", "kubernetes-client", "seaweedfs >=4.18"]
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(sys.argv[1]))
# rattler's threads cannot be joined, and may crash an interpreter that shuts down under them.
os._exit(0)
