"""The example of three sources, with the bridge killed on the way."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import polars as pl
from polars.testing import assert_frame_equal

from tests.ingest.bridges import Bridge, create_topic
from tests.stream.live import by_wagon, produce, read_stream
from wagonwatch.local.simulator import write_simulation

EXAMPLE = Path(__file__).parents[2] / "examples" / "sources"


def test_three_sources_give_what_the_plain_files_give(apache_only, schema_registry, site, simulated):
    data = site.folder / "data"
    write_simulation(data, wagons=30, days=14, seed=2)
    register = shutil.copytree(
        data, site.folder / "register", ignore=shutil.ignore_patterns("tele*", "main*")
    )
    site.run("send", register)
    # The worker's first start tells the bridge how the fleet spells its ids.
    worker = site.worker(simulated.model)
    create_topic(site.settings, "railway.trips", 3)
    create_topic(site.settings, "workshop.public.orders", 1)
    env = {"WAGONWATCH_SCHEMA_REGISTRY": schema_registry.url, "WAGONWATCH_INGEST_TOKEN": "open-sesame"}
    bridge = Bridge(site, EXAMPLE / "sources.toml", env)
    site.drain()
    worker.stop()

    sender = site.start(EXAMPLE / "send.py", data, bridge.url, env=env, launcher=[sys.executable])
    sender.wait_until(lambda: "2025-12-25" in sender.log.read_text())
    bridge.child.kill()
    assert sender.returncode is None
    bridge.start()
    sender.finish()

    midnights = pd.date_range(end=simulated.end, periods=15)
    ticks = [{"type": "tick", "time": day.isoformat()} for day in midnights]
    produce(site.settings, *[("control", tick, {"partition": n}) for tick in ticks for n in range(4)])
    site.worker(simulated.model)
    status = site.drain()
    assert status["dead_letters"] == 0
    assert {name: source["lag"] for name, source in status["sources"].items()} == dict.fromkeys(
        ["boxes", "orders", "trips"], 0
    )
    site.run("export", "--out", site.folder / "live.parquet")
    site.run(
        "score",
        data,
        "--model",
        simulated.model,
        "--at",
        simulated.end,
        "--out",
        site.folder / "files.parquet",
    )
    columns = ["wagon_id", "as_of", "risk", *simulated.load().fleet.features]
    live, files = (
        pl.read_parquet(site.folder / f"{name}.parquet", columns=columns) for name in ("live", "files")
    )
    assert live.height == 30
    assert_frame_equal(live, files, rel_tol=1e-9, abs_tol=1e-9)
    replayed = site.folder / "replay.jsonl"
    site.run("replay", data, "--model", simulated.model, "--out", replayed, "--until", simulated.end)
    expected = by_wagon(replayed.read_bytes().splitlines())
    assert len(expected) >= 3
    assert by_wagon(read_stream(site.settings)) == expected
