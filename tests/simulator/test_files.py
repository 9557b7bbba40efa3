from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from wagonwatch.adapters.files.folder import read_fleet, read_history
from wagonwatch.cli import main
from wagonwatch.local.simulator import records, simulate

FLAWS = {"late": 0.2, "repeated": 0.1, "malformed": 0.02}


def run(folder, *options):
    return CliRunner().invoke(main, ["simulate", str(folder), "--wagons", "40", "--days", "50", *options])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_seed_fixes_every_byte(tmp_path):
    for name, seed in (("first", "1"), ("again", "1"), ("other", "2")):
        assert run(tmp_path / name, "--seed", seed, "--late", "0.1", "--truth").exit_code == 0
    first = contents(tmp_path / "first")
    assert first == contents(tmp_path / "again")
    assert first["telemetry.csv"] != contents(tmp_path / "other")["telemetry.csv"]
    assert b"SIMULATED DATA" in first["fleet.toml"]
    assert first["truth.csv"].count(b"\n") == 1 + 40 * 50


@pytest.mark.parametrize("flaws", [{}, FLAWS])
def test_the_folder_reads_back_as_the_simulation(tmp_path, monkeypatch, flaws):
    monkeypatch.setattr(records, "_WAGON_DAYS_A_CHUNK", 700)
    assert run(tmp_path, *(f"--{name}={share}" for name, share in flaws.items())).exit_code == 0
    expected = simulate(40, 50, **flaws).history
    history = read_history(tmp_path, read_fleet(tmp_path)[0])
    for table in ("wagons", "telemetry", "maintenance"):
        assert_frame_equal(getattr(history, table), getattr(expected, table), check_column_order=False)
    assert Counter(row.table for row in history.bad_rows) == Counter(row.table for row in expected.bad_rows)
    assert bool(history.bad_rows) == bool(flaws)


def test_flaws_leave_the_events_that_stand_unchanged():
    clean, flawed = simulate(200, 200).history, simulate(200, 200, **FLAWS).history

    def standing(rows):
        rows = rows.sort(pl.coalesce("recorded_at", "time"), maintain_order=True).drop("recorded_at")
        if "kind" not in rows:
            return rows.unique()
        return rows.unique("event_id", keep="last").filter(pl.col("cancelled").is_null())

    for table in ("telemetry", "maintenance"):
        rows = getattr(flawed, table)
        assert_frame_equal(standing(rows), getattr(clean, table).drop("recorded_at"), check_row_order=False)

    start = clean.wagons["time"][0]
    live = flawed.telemetry.filter(pl.col("time") > start)
    delays = (live["recorded_at"] - live["time"]).drop_nulls()
    assert len(delays) / live.height == pytest.approx(0.2, abs=0.01)
    assert timedelta(days=25) < delays.max() <= timedelta(days=30)
    assert live.height / live.n_unique() == pytest.approx(1.1, abs=0.01)
    assert len(flawed.bad_rows) / live.n_unique() == pytest.approx(0.02, abs=0.005)
    assert flawed.maintenance["cancelled"].any()
    versions = flawed.maintenance.group_by("event_id").agg(pl.col("time").n_unique())
    assert versions["time"].max() == 2


def test_the_end_may_be_any_moment_in_any_zone(tmp_path):
    assert run(tmp_path, "--end", "2024-03-05T14:30+02:00").exit_code == 0
    newest = read_history(tmp_path, read_fleet(tmp_path)[0]).telemetry["time"].max()
    assert timedelta(0) < datetime(2024, 3, 5, 12, 30, tzinfo=UTC) - newest < timedelta(days=1)


@pytest.mark.parametrize("seed", range(4))
def test_one_wagon_for_one_day_is_a_fleet(seed):
    tiny = simulate(1, 1, seed, late=1, repeated=1, malformed=1)
    assert (tiny.history.wagons.height, tiny.truth.height) == (1, 1)


def test_an_earlier_simulation_is_replaced_whole_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert run(tmp_path, "--truth").exit_code == 0
    before = contents(tmp_path)
    assert run(tmp_path, "--seed", "9").exit_code == 0
    after = contents(tmp_path)
    assert before.keys() - after.keys() == {"truth.csv"}
    assert after["wagons.csv"] != before["wagons.csv"]
    assert after["notes.txt"] == b"mine"


@pytest.mark.parametrize("name", ["maintenance.csv", "fleet.toml", "Telemetry.parquet", "simulated.json"])
@pytest.mark.parametrize("simulated_first", [False, True])
def test_a_file_that_the_user_wrote_or_changed_stops_the_command(tmp_path, name, simulated_first):
    if simulated_first:
        run(tmp_path)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    result = run(tmp_path, "--seed", "5")
    assert result.exit_code == 1
    assert "nothing was written" in result.output
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "option",
    ["--wagons=0", "--wagons=2000000", "--days=0", "--seed=-1", "--late=5", "--late=nan", "--end=soon"],
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, option):
    result = run(tmp_path / "data", option)
    assert result.exit_code in (1, 2)
    assert option.partition("=")[0] in result.output
    assert not (tmp_path / "data").exists()
