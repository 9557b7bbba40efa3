from datetime import UTC, datetime

import polars as pl
import pytest

from tests.files.folders import read, refusal
from tests.files.test_formats import workbook
from wagonwatch.adapters.files import delimited
from wagonwatch.core.config.mapping import WordTable

ORDERS = """Order,Asset,Type,Status,Date
1,A,Breakdown,CLOSE,2025-01-09
2,A,PM-A,close,2025-01-10
3,A,PM-B,CAN,2025-04-01
4,A,Wash,WAPPR,2025-04-08
5,A,Paint,,2025-04-09
"""
MAPPED = """
[files.kinds]
failure = "Breakdown"
preventive = "PM*"
ignore = "*"
[files.maintenance]
{keys}
[files.maintenance.columns]
wagon_id = "Asset"
time = "Date"
kind = "Type"
"""


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_a_whole_word_wins_over_a_prefix_and_a_longer_prefix_over_a_shorter():
    table = WordTable({"a": ["PM*", "1.3.*"], "b": ["PM0*"], "c": ["pm 01", "PM01"], "rest": ["*"]})
    words = ["PM9", "pm02", "PM01", "1.3.2", "1.3", "1.30", "X", ""]
    assert [table.meaning(word) for word in words] == ["a", "b", "c", "a", "a", "rest", "rest", None]


@pytest.mark.parametrize(
    ("keys", "orders"),
    [
        ("", ["1", "2", "3"]),
        ('keep.Status = ["Close", "COMP"]', ["1", "2"]),
        ('drop = { status = "CL*", Order = 99 }', ["3"]),
    ],
)
def test_filters_and_other_kinds(tmp_path, keys, orders):
    history = read(tmp_path, {"maintenance.csv": ORDERS}, MAPPED.format(keys=keys))
    assert history.maintenance["order"].to_list() == orders


def test_a_filter_that_leaves_nothing_names_the_words(tmp_path, capsys):
    read(tmp_path, {"maintenance.csv": ORDERS}, MAPPED.format(keys='keep.Status = "Done"'))
    assert "Status has: 'CAN', 'CLOSE', 'WAPPR', 'close'" in capsys.readouterr().err


def test_words_constants_and_joined_columns(tmp_path):
    toml = MAPPED.format(keys='ignore_columns = ["ord*"]') + (
        'cancelled = { path = "Status", words = { true = "CAN", false = "*" } }\n'
        'code = { path = ["Type", "Status"], join = "/" }\n'
        'workshop = { value = "Lyon" }\n'
    )
    history = read(tmp_path, {"maintenance.csv": ORDERS}, toml)
    assert history.details == ["workshop"]
    assert history.maintenance.select("kind", "cancelled", "code", "workshop").rows() == [
        ("failure", False, "Breakdown/CLOSE", "Lyon"),
        ("preventive", False, "PM-A/close", "Lyon"),
        ("preventive", True, "PM-B/CAN", "Lyon"),
    ]


@pytest.mark.parametrize("typed_from", [0, 1 << 20])
def test_scale_and_epoch(tmp_path, monkeypatch, typed_from):
    monkeypatch.setattr(delimited, "TYPED_FROM_BYTES", typed_from)
    toml = """
        [files.telemetry]
        distance_unit = "miles"
        keep.box = "007"
        columns.time = { path = "ts", format = "unix_ms" }
        columns.odometer_km = { path = "odo", scale = 0.001 }
    """
    text = "wagon_id,ts,odo,box\nA,86400000,2500,007\nA,86400000,1,7\n"
    frame = read(tmp_path, {"telemetry.csv": text}, toml).telemetry
    assert frame.select("time", "odometer_km").rows() == [(utc(1970, 1, 2), 2.5)]


def test_each_source_has_its_own_columns(tmp_path):
    toml = """
        [[files.maintenance]]
        columns = { wagon_id = "Asset", time = "Date", kind = { value = "repair" } }
        [[files.maintenance]]
        file = "breakdowns.csv"
        date_format = "%m/%d/%Y"
        columns = { wagon_id = "Car", kind = { value = "failure" } }
    """
    files = {
        "maintenance.csv": "Asset,Date,Cost\nA,2025-01-03,5\n",
        "breakdowns.csv": "Car;time;Place\nA;01/02/2025;Metz\n",
    }
    assert read(tmp_path, files, toml).maintenance.select("time", "kind", "cost", "place").rows() == [
        (utc(2025, 1, 3), "repair", "5", None),
        (utc(2025, 1, 2), "failure", None, "Metz"),
    ]


@pytest.mark.parametrize(
    ("toml", "days"),
    [("", [1, 2]), ('files.maintenance.sheet = "*"', [1, 2]), ('files.maintenance.sheet = ["feb"]', [2])],
)
def test_a_sheet_for_each_month(tmp_path, toml, days):
    book = workbook(
        Jan=[["wagon_id", "time", "kind"], ["A", "2025-01-01", "repair"]],
        Notes=[["Read me"]],
        Feb=[["February"], ["kind", "Wagon ID", "time"], ["repair", "A", "2025-02-02"]],
    )
    assert read(tmp_path, {"maintenance.xlsx": book}, toml).maintenance["time"].dt.day().to_list() == days


def test_each_unknown_word_is_listed_once(tmp_path):
    rows = "".join(f"A,2025-01-05,{word}\n" for word in ["PM01"] * 7 + ["PM02", "PM06", "repair"])
    message = refusal(tmp_path, {"maintenance.csv": "wagon_id,time,kind\n" + rows})
    assert "'PM01' (7 rows), 'PM02' (1 row), 'PM06' (1 row)." in message
    assert message.count("PM01") == 1


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ('files.maintenance.columns.kind = { valu = "x" }', "files.maintenance.columns.kind.valu: is not a"),
        ("files.maintenance.columns.kind = {}", "give either a path"),
        ('[[files.maintenance]]\n[[files.maintenance]]\nfil = "a"', "Did you mean file?"),
        ('files.maintenance.columns.time = { path = "a", format = "YYYY" }', "% codes"),
        ('files.maintenance.columns.time = { path = "a", scale = 2 }', "scale"),
        ('files.maintenance.columns.code = { path = "a", format = "unix" }', "format"),
        ('files.maintenance.columns.odometer = "kind"', "Did you mean odometer_km?"),
        ('files.wagons.long = { name = "a", value = "b" }', "only telemetry"),
        ('files.maintenance.keep.State = "x"', "files.maintenance.keep names"),
    ],
)
def test_a_mistake_in_the_mapping_names_its_key(tmp_path, toml, said):
    assert said in refusal(tmp_path, {"maintenance.csv": "wagon_id,time,kind\nA,2025-01-05,repair\n"}, toml)


@pytest.mark.parametrize(
    ("written", "toml"),
    [
        *(
            (month, "")
            for month in ("2024-02", "2/2024", "02.2024", "Feb 2024", "févr. 2024", "2024M02", "00.02.2024")
        ),
        ("202402", 'files.date_format = "%Y%m"'),
        ("Feb-24", 'files.date_format = "%b-%y"'),
        ("2024-02-01", 'files.maintenance.columns.time = { path = "time", format = "month" }'),
    ],
)
def test_a_month_is_known_only_at_its_end(tmp_path, written, toml):
    text = f"wagon_id;time;kind\nA;{written};failure\n"
    frame = read(tmp_path, {"maintenance.csv": text}, f'fleet.timezone = "Europe/Paris"\n{toml}').maintenance
    assert frame.select("time", "recorded_at").rows() == [(utc(2024, 2, 1, 11), utc(2024, 2, 29, 22, 59, 59))]


def test_months_beside_days_and_records(tmp_path):
    text = "wagon_id,time,recorded_at\nA,2024-02-10,\nA,2024-02,2024-02-03\nA,2024-02,2024-04\n"
    assert read(tmp_path, {"telemetry.csv": text}).telemetry["recorded_at"].to_list() == [
        None,
        utc(2024, 2, 29, 23, 59, 59),
        utc(2024, 4, 30, 23, 59, 59),
    ]


def test_dates_that_are_all_firsts_of_months_get_a_notice(tmp_path, capsys):
    rows = "".join(f"W{wagon},2024-0{month}-01,repair\n" for wagon in range(8) for month in (1, 2, 3))
    read(tmp_path, {"maintenance.csv": "wagon_id,time,kind\n" + rows})
    assert 'format = "month"' in capsys.readouterr().err


LONG = """wagon_id,time,signal,value,unit,speed
A,2025-04-05,Temp C,41,C,80
B,2025-04-05,temp_c,30,C,
A,2025-04-05,ODO,121500000,m,80
A,2025-04-05,door,shut,,80
A,2025-04-05,temp_c,41,C,80
A,2025-04-05,temp_c,43,C,80
A,2025-04-06,temp_c,#DIV/0!,C,60
"""


@pytest.mark.parametrize("long", ["", 'long = { name = "signal", value = "value" }'])
def test_long_telemetry_loses_no_differing_value(tmp_path, capsys, long):
    toml = f'[files.telemetry]\n{long}\ncolumns.odometer_km = {{ path = "ODO", scale = 0.001 }}'
    history = read(tmp_path, {"telemetry.csv": LONG}, toml)
    assert sorted(history.readings) == ["speed", "temp_c"]
    columns = ("wagon_id", pl.col("time").dt.day(), "odometer_km", "temp_c", "speed")
    assert history.telemetry.select(columns).rows() == [
        ("A", 5, 121_500, 41, 80),
        ("A", 5, None, 43, None),
        ("B", 5, None, 30, None),
        ("A", 6, None, None, 60),
    ]
    said = capsys.readouterr().err
    assert "merged 1 exact repeat" in said
    assert "'unit'" in said
    assert "line 5: door 'shut' is not a number" in said


@pytest.mark.parametrize("typed_from", [0, 1 << 20])
def test_long_telemetry_named_by_two_columns_with_corrections(tmp_path, monkeypatch, typed_from):
    monkeypatch.setattr(delimited, "TYPED_FROM_BYTES", typed_from)
    text = (
        "wagon_id,time,event_id,recorded_at,what,axle,mm\n"
        "A,2025-04-05,M1,,FL,1,3.1\nA,2025-04-05,M1,,FL,2,30\nA,2025-04-05,M1,2025-04-06,FL,1,31\n"
    )
    toml = 'files.telemetry.long = { name = ["what", "axle"], value = "mm" }'
    frame = read(tmp_path, {"telemetry.csv": text}, toml).telemetry
    assert frame.select("recorded_at", "fl_1", "fl_2").rows() == [
        (None, 3.1, 30),
        (utc(2025, 4, 6), 31, None),
    ]


def test_faults_of_long_telemetry_name_their_own_lines(tmp_path):
    text = "wagon_id,time,signal,value\nA,2025-04-05,a,1\nB,2025-04-05,,2\nA,2025-04-05,odometer_km,-3\n"
    message = refusal(tmp_path, {"telemetry.csv": text})
    assert "line 3: it has a value but no signal" in message
    assert "line 4: odometer_km '-3' is a negative distance" in message
