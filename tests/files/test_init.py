import csv
import io
from datetime import UTC, date, datetime

from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files.folders import write
from tests.files.test_formats import workbook
from wagonwatch.adapters.files import read_fleet, read_history
from wagonwatch.cli import main
from wagonwatch.core.naming import plain_name

EXPORTS = {
    "Parc wagons.csv": "N° wagon;Date de construction;Tare;Code CR;Statut\n"
    "21 80 0721 234-1;21/05/1987;21,5;07;ok\n",
    "orders 2023.csv": "Wagon No,Date,Time,Job Type,Part\n218007212341,2023-03-01,08:30,PM,Brake\n",
    "orders 2024.csv": "Wagon No,Date,Time,Job Type,Part\n218007212341,2024-03-01,09:00,Road call,Brake\n",
    "boxes.csv": "EVN,Timestamp,Odometer (miles),Temp C,Lat,Yard\n"
    "218007212341,2024-01-01,100,41.5,48.1,Lyon\n",
    "scores.csv": "wagon_id,as_of,risk\n218007212341,2024-01-01,0.1\n",
}


def init(folder, files=None, *options):
    write(folder, files or {})
    return CliRunner().invoke(main, ["init", str(folder), *options], catch_exceptions=False)


def test_a_plain_export_needs_no_editing(tmp_path):
    result = init(tmp_path, EXPORTS)
    assert "Left for you" not in result.output
    assert "scores.csv is not used" in result.output
    fleet, _ = read_fleet(tmp_path)
    history = read_history(tmp_path, fleet)
    assert history.wagons["wagon_id"].to_list() == ["218007212341"]
    assert history.telemetry["odometer_km"].round(2).to_list() == [160.93]
    assert history.maintenance.select("time", "kind", "component").rows() == [
        (datetime(2023, 3, 1, 8, 30, tzinfo=UTC), "preventive", "Brake"),
        (datetime(2024, 3, 1, 9, tzinfo=UTC), "failure", "Brake"),
    ]
    features = fleet.features
    assert features["age"].attribute == "date_de_construction"
    assert (features["tare"].categorical, features["code_cr"].categorical) == (False, True)
    assert {"days_since_failure", "km_since_brake_work", "temp_c_max_7d"} <= features.keys()
    assert not [name for name in features if name.startswith(("statut", "lat", "yard"))]


def test_sheets_of_one_workbook(tmp_path):
    book = workbook(
        Register=[["Wagon", "Built"], ["A", 1987]],
        Orders=[["Orders"], [], ["Wagon", "Date", "Type"], ["A", date(2024, 1, 2), "Breakdown"]],
    )
    assert "Left for you" not in init(tmp_path, {"export.xlsx": book}).output
    history = read_history(tmp_path, read_fleet(tmp_path)[0])
    assert (history.wagons["built"][0], history.maintenance["kind"][0]) == ("1987-01-01", "failure")


def test_it_never_overwrites_unasked(tmp_path):
    result = init(tmp_path, EXPORTS | {"fleet.toml": "mine"})
    assert (result.exit_code, (tmp_path / "fleet.toml").read_text()) == (1, "mine")
    assert init(tmp_path, None, "--force").exit_code == 0
    assert read_fleet(tmp_path)[0].conventions.id_format == "evn"
    assert (tmp_path / "fleet.toml.bak").read_text() == "mine"


def test_it_says_what_it_cannot_guess(tmp_path):
    def told(text):
        (tmp_path / "fleet.toml").unlink(missing_ok=True)
        return init(tmp_path, {"maintenance.csv": text}).output

    assert '"Damage"' in told("wagon_id,time,kind\nA,2024-01-01,Damage\nA,2024-01-02,PM\n")
    assert read_fleet(tmp_path)[0].files.kinds.preventive == ("PM",)
    two_dates = "wagon_id,Begun,Closed,kind\nA,2023-12-30,2024-01-01,failure\n"
    assert "give the header of time" in told(two_dates)
    assert "date_format" in told("wagon_id,time,kind\nA,01/02/2024,failure\n")
    assert "is read as km" in told("wagon_id,time,kind,Mileage\nA,2024-01-01,failure,5\n")
    assert "now repair" in told("wagon_id,time,kind\nA,2024-01-01,repair\n")


def test_the_encoding_is_asked_for_and_kept(tmp_path):
    files = {"maintenance.csv": "wagon_id,time,kind\nA,2024-01-01,Réparation\n".encode("cp1252")}
    assert "--encoding cp1252" in init(tmp_path, files).output
    assert init(tmp_path, None, "--encoding", "cp1252").exit_code == 0
    assert read_history(tmp_path, read_fleet(tmp_path)[0]).maintenance["kind"][0] == "repair"


def test_frequent_readings_get_hourly_buckets(tmp_path):
    rows = "".join(f"A,2024-01-01T{n // 2:02}:{n % 2 * 30:02},{n}\n" for n in range(48))
    init(tmp_path, {"telemetry.csv": "wagon_id,time,temp\n" + rows})
    assert read_fleet(tmp_path)[0].conventions.bucket == "1h"


def test_an_empty_folder_is_refused(tmp_path):
    assert init(tmp_path).exit_code == 1
    assert not list(tmp_path.iterdir())


WORDS = st.text("aé\"'\\\n\x1b\x7f#[].=İ🚂 1", min_size=1, max_size=6) | st.sampled_from(
    ["risk", "shap_age", "age"]
)


@settings(max_examples=30)
@given(names=st.lists(WORDS, min_size=1, max_size=4, unique_by=plain_name), word=WORDS)
def test_any_names_give_a_valid_file(tmp_path, names, word):
    def table(*rows):
        csv.writer(text := io.StringIO()).writerows(rows)
        return text.getvalue()

    files = {
        "wagons.csv": table(["wagon_id", "time", *names], ["A", "2023-01-01", *["1"] * len(names)]),
        "telemetry.csv": table(["wagon_id", "time", *names], ["A", "2024-01-01", *["1"] * len(names)]),
        "maintenance.csv": table(
            ["wagon_id", "time", "kind", "component"],
            *(["A", "2024-01-01", k, word] for k in ("repair", word)),
        ),
    }
    (tmp_path / "fleet.toml").unlink(missing_ok=True)
    assert init(tmp_path, files).exit_code == 0
    attributes = {
        getattr(feature, "attribute", None) for feature in read_fleet(tmp_path)[0].features.values()
    }
    assert attributes - {None} == set(map(plain_name, names)) - {""}
