import pytest

from tests.files.folders import read, refusal
from wagonwatch.adapters.files.ids import fitting_id_format
from wagonwatch.core.config.fleet import Conventions

NUMBERS = ["218007212341", "218007212358"]
SPACED = ["21 80 0721 234-1", "21 80 0721 235-8"]
UNCHECKED = [number[:-1] for number in NUMBERS]


def folder(wagons=(), telemetry=(), maintenance=()):
    tables = {
        "wagons.csv": ("wagon_id", "", wagons),
        "telemetry.csv": ("wagon_id,time", ",2024-01-05", telemetry),
        "maintenance.csv": ("wagon_id,time,kind", ",2024-01-05,repair", maintenance),
    }
    return {
        name: "\n".join([header, *(wagon + rest for wagon in ids)])
        for name, (header, rest, ids) in tables.items()
        if ids
    }


def ids_in(history):
    tables = (history.wagons, history.telemetry, history.maintenance)
    return [table["wagon_id"].to_list() for table in tables if table.height]


@pytest.mark.parametrize(
    ("id_format", "files", "meant"),
    [
        ("text", folder(SPACED, UNCHECKED, [f"{number}.0" for number in NUMBERS]), SPACED),
        ("text", folder(UNCHECKED, NUMBERS), NUMBERS),
        ("text", folder(["0041", "0042"], ["41", "42"], ["00000041", "00000042"]), ["0041", "0042"]),
        ("text", folder(["41", "42"], ["0041", "0042"]), ["0041", "0042"]),
        ("text", folder((), ["ab 007", "AB8"], ["AB-7", "AB-8"]), ["AB-7", "AB-8"]),
        ("text", folder((), (), ["41.0", "42.0"]), ["41", "42"]),
        ("text", folder(["7.0", "7.1"], ["7.0", "7.1"]), ["7.0", "7.1"]),
        ("number", folder(["0041", "4 2"], ["41.0", "42.0"]), ["41", "42"]),
        ("evn", folder(SPACED, UNCHECKED, [f"000000{number}" for number in NUMBERS]), NUMBERS),
        ("evn", folder(["18007212345", "18007212352"]), ["018007212345", "018007212352"]),
        ("evn11", folder([SPACED[0], UNCHECKED[1]]), NUMBERS),
    ],
)
def test_spellings_of_one_wagon_are_joined(tmp_path, id_format, files, meant):
    history = read(tmp_path, files, f'fleet.id_format = "{id_format}"')
    assert ids_in(history) == [meant] * len(files)


def test_a_join_names_the_format_that_joins_live_messages_too(tmp_path, capsys):
    read(tmp_path, folder(SPACED, UNCHECKED))
    said = capsys.readouterr().err
    assert "telemetry.csv: joined 2 of its wagon ids" in said
    assert 'id_format = "evn11"' in said
    live = Conventions(id_format="evn11")
    assert {live.wagon_id(typed) for typed in (SPACED[0], UNCHECKED[0], f"{NUMBERS[0]}.0")} == {NUMBERS[0]}


@pytest.mark.parametrize(
    ("ids", "meant"),
    [(SPACED, "evn"), ([*SPACED, *UNCHECKED], "evn11"), (UNCHECKED, "number"), (["7", "A7"], None)],
)
def test_the_format_that_fits(ids, meant):
    assert fitting_id_format(ids) == meant


def test_ids_that_the_register_tells_apart_stay_apart(tmp_path, capsys):
    history = read(tmp_path, folder(["1-23", "12-3"], ["12-3", "1-23"]))
    assert ids_in(history) == [["1-23", "12-3"], ["12-3", "1-23"]]
    assert "count as different wagons" in capsys.readouterr().err


def test_a_dropped_digit_is_still_refused(tmp_path):
    files = folder([*NUMBERS, "21800721236"])
    assert "it has 11 digits" in refusal(tmp_path, files, 'fleet.id_format = "evn"')


def test_files_that_share_almost_no_id_stop_the_command(tmp_path):
    register = [f"W{number}" for number in range(40)]
    files = folder(register, maintenance=["W1", *map(str, range(1000, 1040))])
    assert "share 1 of their wagon ids" in refusal(tmp_path, files)
    assert read(tmp_path, toml="files.separate_wagons = true").maintenance.height == 41


def test_few_wagons_with_sensors_are_no_mismatch(tmp_path, capsys):
    register = [f"W{number}" for number in range(400)]
    assert read(tmp_path, folder(register, register[:2], register[2:])).telemetry.height == 2
    assert not capsys.readouterr().err
