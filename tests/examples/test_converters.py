import lzma
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.public_data import ROOT, public_data
from wagonwatch.adapters.files import read_fleet, read_history

EXAMPLES = ["cincinnati", "madison", "cmapss"]


def run(example, source, data):
    command = [sys.executable, ROOT / "examples" / example / "convert.py", source, data]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def converted(example, source, data):
    result = run(example, source, data)
    assert result.returncode == 0, result.stderr
    fleet, _ = read_fleet(data)
    return fleet, read_history(data, fleet)


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_missing_source_file_is_named(tmp_path, example):
    assert read_fleet(ROOT / "examples" / example)[0].features
    result = run(example, tmp_path, tmp_path / "data")
    assert result.returncode == 2
    assert "is missing" in result.stderr


def test_cincinnati_from_plain_files(tmp_path):
    (tmp_path / "dim_job_type.csv").write_text(
        "job_type_id;job_type;repair_reason_id;priority_code\n1;PM;R;3\n2;REPAIR;F;1\n3;REPAIR;A;2\n",
        encoding="utf-8-sig",
    )
    orders = "".join(f"o{n};2020010{n};007;{n};410{n}\n" for n in (3, 1, 2))
    header = "work_order_id;date_id;asset_id;job_type_id;location_id\n"
    (tmp_path / "fact_work_orders.csv").write_text(header + orders)
    _, history = converted("cincinnati", tmp_path, tmp_path / "data")
    assert history.maintenance.select("wagon_id", "kind", "code", "workshop", "priority").rows() == [
        ("007", "preventive", "R", "4101", "3"),
        ("007", "failure", "F", "4102", "1"),
        ("007", "repair", "A", "4103", "2"),
    ]


def test_cincinnati_gives_the_rows_of_its_task(tmp_path):
    fleet, history = converted("cincinnati", public_data("cincinnati-fleet"), tmp_path)
    orders = history.maintenance
    assert (orders.height, orders["wagon_id"].n_unique()) == (332_420, 8_353)
    rows = positives = 0
    for month in range(55):
        now = datetime(2019 + month // 12, month % 12 + 1, 1, tzinfo=UTC)
        past = pl.col("time").is_between(now - timedelta(fleet.training.active_days), now)
        ahead = pl.col("time").is_between(now, now + timedelta(fleet.label.horizon_days), "right")
        active = set(orders.filter(past)["wagon_id"].unique())
        rows += len(active)
        positives += len(active & set(orders.filter(ahead, kind="failure")["wagon_id"]))
    assert (rows, round(positives / rows, 3)) == (165_137, 0.027)


def test_madison_is_in_km_with_every_replacement(tmp_path):
    _, history = converted("madison", public_data("madison-bus"), tmp_path)
    replacements = history.maintenance.filter(kind="repair")
    assert (history.wagons["wagon_id"].n_unique(), replacements.height) == (162, 124)
    assert replacements.filter(wagon_id="4338").select("time", "odometer_km").rows() == [
        (datetime(1984, 3, 15, tzinfo=UTC), pytest.approx(220_900 * 1.609344))
    ]
    january = history.telemetry.filter(wagon_id="4239", time=datetime(1975, 1, 1, tzinfo=UTC))
    assert january["odometer_km"].item() == pytest.approx(142_960 * 1.609344)


def test_cmapss_labels_are_the_remaining_life_and_test_units_come_later(tmp_path):
    source = public_data("cmapss")
    fleet, history = converted("cmapss", source, tmp_path)
    failures = history.maintenance.select("wagon_id", failure="time")
    rows = history.telemetry.join(failures, on="wagon_id", maintain_order="left")
    training, test = (rows.filter(pl.col("wagon_id").str.starts_with(part)) for part in ("train", "test"))
    assert (training.height, test.height) == (20_631, 13_096)
    assert training["failure"].max() < datetime(2010, 1, 1, tzinfo=UTC) < test["time"].min()

    def published(name):
        path = next(source.glob(f"{name}_FD001.txt*"))
        text = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return [[int(number) for number in line.split()[:2]] for line in text.splitlines()]

    cycles, left = published("test"), published("RUL")
    last = dict(cycles)
    wait = test["failure"] - test["time"]
    labels = (wait > timedelta(0)) & (wait <= timedelta(fleet.label.horizon_days))
    assert labels.to_list() == [left[unit - 1][0] + last[unit] - cycle <= 30 for unit, cycle in cycles]
