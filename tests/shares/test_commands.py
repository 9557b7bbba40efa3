"""Every command gives the same bytes and notices, however the history is cut and wherever it is worked on."""

import asyncio
import re
import shutil
from unittest.mock import patch

import polars as pl
import pytest

from tests.shares.cutting import in_shares
from tests.training.fleets import run
from wagonwatch.adapters.archive import reader, writer
from wagonwatch.adapters.files.data_folder import open_data, open_timeline
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.admin.rebuild.run import rebuild
from wagonwatch.admin.send import _Outgoing
from wagonwatch.archive.exports import add_export
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import FOREVER, NEVER
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.explain import explain
from wagonwatch.offline.report import open_study
from wagonwatch.offline.training import schedule
from wagonwatch.offline.training.table import labelled_table

ROWS = 6000
AT = ("--at", "2025-09-01", "--at", "2025-12-15T06:00")


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """Late, repeated, corrected and malformed rows, a depot in two spellings, and a date far ahead."""
    folder = tmp_path_factory.mktemp("messy")
    write_simulation(folder, wagons=150, days=220, seed=4, late=0.1, repeated=0.05, malformed=0.01)
    wagons = pl.read_csv(folder / "wagons.csv", infer_schema=False)
    shouted = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.col("depot").str.to_uppercase())
    wagons.with_columns(depot=shouted.otherwise("depot")).write_csv(folder / "wagons.csv")
    with (folder / "maintenance.csv").open("a") as file:
        for wagon_id in wagons["wagon_id"].head(9):
            file.write(f"{wagon_id},2150-01-01T00:00:00Z,,,inspection,,,,\n")
    return folder


def outcome(folder, *arguments):
    """What a command leaves in `folder` and what it prints, without its progress."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    printed = re.sub(r"(?m)^.*(\.\.\.|: \d+%)\n", "", run(*arguments))
    return printed, {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_long_history_is_cut_evenly_and_leaves_nothing_behind(messy, tmp_path):
    with Runner(scratch=tmp_path) as runner:
        assert len(open_data(messy, runner).history.shares) == 1
        assert not list(tmp_path.iterdir())
        with in_shares(ROWS):
            history = open_data(messy, runner).history
        sizes = list(history.map(lambda share: share.rows, "Counting"))
        assert sum(sizes) == history.rows
        assert len(sizes) >= 4
        assert max(sizes) < 1.2 * ROWS
        assert list(tmp_path.rglob("*.arrow"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "name", "options"),
    [
        ("features", "table.csv", AT),
        ("score", "table.parquet", AT),
        ("replay", "alerts.jsonl", ("--from", "2025-11-15")),
        ("backtest", "figures.json", ("--from", "2025-10-15", "--no-plot", "--threshold", "0.05")),
        ("train", "model", ("--quick", "--until", "2025-12-20")),
        ("train", "model", ("--kind", "rules")),
    ],
)
def test_many_shares_give_what_one_does(messy, simulated, tmp_path, command, name, options):
    out = tmp_path / "out"
    model = () if command in ("features", "train") else ("--model", simulated.model)
    arguments = (command, messy, *model, *options, "--out", out / name, "--processes", 1)
    printed, files = outcome(out, *arguments)
    assert "exact repeats merged" in printed
    assert "Left out 9 events dated more than a day in the future" in printed
    assert max(map(len, files.values())) > 2000
    with in_shares(ROWS):
        assert outcome(out, *arguments) == (printed, files)


def test_a_report_studies_the_same_rows(simulated):
    def figures():
        study = open_study(simulated.data, simulated.model)
        rows = [table.rows() for table in study.file_rows.tables]
        return study.table.rows.values.tobytes(), study.is_tested.tolist(), study.attributes.rows(), rows

    one = figures()
    with in_shares(5 * ROWS):
        assert figures() == one


def test_several_processes_give_what_one_does(messy, simulated, tmp_path):
    out = tmp_path / "out"
    arguments = ("score", messy, "--model", simulated.model, *AT, "--out", out / "table.csv")
    expected = outcome(out, *arguments)
    with in_shares(ROWS):
        assert outcome(out, *arguments, "--processes", 2) == expected


def test_a_capped_table_is_the_same_wagons_and_rows_however_it_is_cut(messy):
    fleet = open_data(messy).fleet
    whole = labelled_table(fleet, open_timeline(messy, fleet), quick=True)
    with patch.object(schedule, "MAX_ROWS", 3000):
        one = labelled_table(fleet, open_timeline(messy, fleet), quick=True)
        with in_shares(ROWS), Runner() as runner:
            many = labelled_table(fleet, open_timeline(messy, fleet, runner=runner), quick=True)
    assert 2000 < len(one) < 4000 < len(whole)
    assert many.rows.values.tobytes() == one.rows.values.tobytes()
    assert many.fails_at.tolist() == one.fails_at.tolist()


def test_send_gives_the_same_messages_in_the_same_order(messy):
    def messages():
        with Runner() as runner:
            outgoing = _Outgoing(messy, runner)
            return pl.concat(outgoing.take_until(FOREVER)), outgoing.bad_rows, outgoing.first, outgoing.last

    one, *rest = messages()
    with in_shares(ROWS):
        many, *rest_of_many = messages()
    assert one["known"].is_sorted()
    assert many.equals(one)
    assert rest_of_many == rest


def test_a_backfill_leaves_the_same_wagons_in_the_same_state(messy, simulated, settings):
    model = simulated.load()
    scoring = Scoring(model)

    async def backfilled():
        with Runner() as runner:
            done = await rebuild(settings, simulated.model, messy, 512, True, runner=runner)
        states = WagonStates(scoring.layout)
        async with connect(settings) as client:
            partitions = (await Registry(client, Keys(settings.prefix)).require()).partitions
            for number in range(partitions):
                store = PartitionStore(client, Keys(settings.prefix), number)
                await store.load_records(states, await store.wagon_ids())
        ticks = make_steps(range(len(states)), TICK, NEVER)
        return (
            done,
            states.wagon_ids,
            scoring.read(states.records, ticks, scoring.no_events).effective.tobytes(),
        )

    one = asyncio.run(backfilled())
    assert one[0].wagons == 150
    with in_shares(ROWS):
        assert asyncio.run(backfilled()) == one


def test_an_archive_is_cut_with_no_spill_and_one_wagon_is_read_with_a_sample(simulated, tmp_path):
    export = tmp_path / "export"
    write_simulation(export, wagons=60, days=120, seed=2)
    archive = tmp_path / "archive"
    add_export(writer.prepare_store(archive), export)
    out = tmp_path / "out"
    options = (*AT, "--out", out / "table.csv", "--processes", 1)
    expected = outcome(out, "features", export, *options)[1]
    with in_shares(1500):
        assert outcome(out, "features", archive, *options)[1] == expected
        assert len(open_data(archive).history.shares) > 2

    wagon_id = pl.read_csv(export / "wagons.csv", infer_schema=False)["wagon_id"][7]
    options = ("--model", simulated.model, "--wagon", wagon_id, "--json")
    explained = outcome(out, "explain", export, *options)
    with in_shares(1500):
        assert outcome(out, "explain", export, *options, "--processes", 1) == explained
    with (
        patch.object(reader.Archive, "read", autospec=True, side_effect=reader.Archive.read) as read,
        patch.multiple("wagonwatch.offline.explain.wagons", SAMPLE_EVENTS=100, LEAST_SAMPLE_WAGONS=5),
    ):
        assert outcome(out, "explain", archive, *options) == explained
    own, *samples = (len(call.args[2]) for call in read.call_args_list)
    assert own == 1
    assert 0 < sum(samples) < 2**32 / 2


def test_one_wagon_of_an_archive_is_explained_in_the_unit_that_the_fleet_shows(simulated, tmp_path):
    export = tmp_path / "export"
    write_simulation(export, wagons=60, days=120, seed=2)
    rows = pl.read_csv(export / "telemetry.csv", infer_schema=False)
    wagon_id = rows.drop_nulls("bearing_temp_c")["wagon_id"][-1]
    expected = explain(export, simulated.model, wagons=wagon_id).rows.values
    heat = pl.col("bearing_temp_c").cast(pl.Float64)
    is_changed = pl.col("time") >= rows["time"].sort()[len(rows) * 3 // 4]
    rows = rows.with_columns(bearing_temp_c=pl.when(is_changed).then(heat * 1.8 + 32).otherwise(heat))
    rows.write_csv(export / "telemetry.csv")
    archive = tmp_path / "archive"
    add_export(writer.prepare_store(archive), export)
    found = explain(archive, simulated.model, wagons=wagon_id).rows.values
    assert found == pytest.approx(expected, nan_ok=True)
