"""How `init` maps the shapes that real exports have."""

from datetime import date

import polars as pl
from click.testing import CliRunner

from tests.files.test_formats import workbook
from tests.files.test_init import init
from wagonwatch.adapters.files import read_fleet, read_history
from wagonwatch.cli import main

FAILURE = {"maintenance.csv": "wagon_id,time,kind\nA,2024-05-20,failure\n"}


def history(folder):
    return read_history(folder, read_fleet(folder)[0])


def features_on(folder, day):
    out = folder / ".features.csv"
    result = CliRunner().invoke(main, ["features", str(folder), "--at", day, "--out", str(out)])
    assert result.exit_code == 0, result.output
    return pl.read_csv(out).row(0, named=True)


def edit(folder, old, new):
    path = folder / "fleet.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_cancelled_and_unstarted_orders_are_dropped(tmp_path):
    orders = """Asset,Type,System status,Date
A,Breakdown,TECO,2024-05-01
A,PM,REL PCNF,2024-05-02
A,PM,CRTD MANC,2024-05-20
A,PM,Cancelled,2024-05-21
"""
    assert '"CRTD MANC", "Cancelled" are dropped' in init(tmp_path, {"orders.csv": orders}).output
    found = features_on(tmp_path, "2024-06-01")
    assert (found["days_since_preventive"], found["preventive_count_90d"]) == (30, 1)


def test_unknown_statuses_are_pointed_out_and_kept(tmp_path):
    orders = "Asset,Type,Status,Date\nA,Breakdown,Z1,2024-05-01\nA,PM,Z2,2024-05-02\n"
    assert 'whatever their "Status": "Z1", "Z2"' in init(tmp_path, {"orders.csv": orders}).output
    assert history(tmp_path).maintenance.height == 2


def test_long_telemetry_gives_a_reading_for_each_tag(tmp_path):
    rows = """Wagon,Timestamp,Tag,Val
A,2024-05-28,Box temp,40
A,2024-05-28,Odometer km,1000
A,2024-05-30,Box temp,44
A,2024-05-30,Odometer km,1700
"""
    init(tmp_path, FAILURE | {"sensors.csv": rows})
    found = features_on(tmp_path, "2024-06-01")
    assert (found["box_temp_mean_7d"], found["km_30d"], found["odometer"]) == (42, 700, 1700)


def test_long_wheel_measurements_become_a_family(tmp_path):
    rows = "Wagon,Date,Parameter,Axle,Side,Value\n" + "".join(
        f"A,{day},flange,{axle},{side},{thickness - axle}\n"
        for day, thickness in (("2024-01-15", 31), ("2024-05-15", 30))
        for axle in (1, 2)
        for side in "LR"
    )
    init(tmp_path, FAILURE | {"measurements.csv": rows})
    found = features_on(tmp_path, "2024-06-01")
    assert (found["lowest_flange"], found["highest_flange"]) == (28, 29)


def test_a_file_without_kinds_takes_one_from_its_name(tmp_path):
    files = {
        "Breakdowns 2024.csv": "Equipment,Date,Type\nA,2024-05-01,Hot box\n",
        "inspections.csv": "Equipment,Date\nA,2024-05-02\n",
        "maintenance.csv": "Equipment,Date\nA,2024-05-03\n",
    }
    assert "Check that every row is a repair" in init(tmp_path, files).output
    assert history(tmp_path).maintenance.sort("time")["kind"].to_list() == ["failure", "inspection", "repair"]


def test_with_no_hint_the_kind_is_asked_for(tmp_path):
    assert "kind = { value" in init(tmp_path, {"maintenance.csv": "Equipment,Date\nA,2024-05-03\n"}).output


def test_sheets_with_one_header_are_one_table(tmp_path):
    header = ["Wagon", "Date", "Type"]
    book = workbook(
        May=[header, ["A", date(2024, 5, 2), "Breakdown"]],
        June=[header, ["A", date(2024, 6, 2), "Repair"]],
        Totals=[["Month", "Orders"], ["May", 1]],
    )
    assert "sheet Totals, is not used" in init(tmp_path, {"maintenance.xlsx": book}).output
    assert history(tmp_path).maintenance["kind"].to_list() == ["failure", "repair"]


def test_a_stranger_beside_the_named_files_is_not_taken(tmp_path):
    readings = "wagon_id,time,wear\nA,2024-05-01,1\n"
    assert (
        "truth.csv is not used" in init(tmp_path, {"telemetry.csv": readings, "truth.csv": readings}).output
    )


def test_order_numbers_and_lines_are_mapped(tmp_path):
    orders = """Order;Item;Equipment;Date;Type
71;10;A;2024-05-02;repair
71;20;A;2024-05-03;repair
72;10;A;2024-05-20;failure
"""
    init(tmp_path, {"orders.csv": orders})
    found = features_on(tmp_path, "2024-06-01")
    assert (found["repair_count_90d"], found["visits_365d"]) == (2, 2)


def test_a_number_that_is_used_again_loses_no_order(tmp_path):
    orders = "Order;Equipment;Date;Type\n1;A;2024-04-02;repair\n1;A;2024-05-03;repair\n"
    assert "is not taken for event_id" in init(tmp_path, {"orders.csv": orders}).output
    found = features_on(tmp_path, "2024-06-01")
    assert (found["repair_count_90d"], found["visits_365d"]) == (2, 2)


def test_an_error_mark_costs_one_value_and_is_named(tmp_path):
    rows = "wagon_id;time;temp;site\n" + "".join(
        f"A;2024-05-2{day};{value};Lyon\n" for day, value in enumerate(["40,5", "FAULT", "41", "41,5"], 6)
    )
    told = init(tmp_path, FAILURE | {"telemetry.csv": rows}).output
    assert '"FAULT", among the numbers of "temp"' in told
    assert "telemetry, site: 'Lyon' is not a number" in told
    assert features_on(tmp_path, "2024-06-01")["temp_mean_7d"] == 41


def test_a_second_run_keeps_what_the_user_filled_in(tmp_path):
    files = {
        "wagons.csv": "wgn,tare\n7,21.5\n8,22.5\n",
        "maintenance.csv": "wagon_id,time,kind\n7,2024-05-20,Z9\n",
    }
    assert "--force" in init(tmp_path, files).output
    edit(tmp_path, '# wagon_id = ""', 'wagon_id = "wgn"')
    edit(tmp_path, "failure = []", 'failure = ["Z9"]')
    edit(tmp_path, "horizon_days = 30", "horizon_days = 45")
    edit(tmp_path, "# [alerts]\n# raise_at", "[alerts]\nraise_at")
    assert history(tmp_path).wagons.height == 2

    later = {"repairs.csv": "Wagon,Date\n8,2024-05-21\n"}
    assert "Left for you" not in init(tmp_path, later, "--force").output
    fleet, text = read_fleet(tmp_path)
    assert (fleet.label.horizon_days, fleet.alerts.raise_at) == (45, 0.3)
    assert {"tare", "days_since_failure", "days_since_repair"} <= fleet.features.keys()
    assert "wgn" not in fleet.features
    init(tmp_path, None, "--force")
    assert read_fleet(tmp_path)[0] == fleet, text


def test_ids_that_the_files_pad_differently_get_a_format(tmp_path):
    files = {
        "wagons.csv": "wagon_id,tare\n0042,21.5\n",
        "maintenance.csv": "wagon_id,time,kind\n00000042,2024-05-20,failure\n",
    }
    init(tmp_path, files)
    assert read_fleet(tmp_path)[0].conventions.id_format == "number"


def test_french_headers_are_known_with_their_particles(tmp_path):
    orders = (
        "N° de wagon;Date d'intervention;Date de saisie;Type d'intervention\nA;20/05/2024;22/05/2024;Panne\n"
    )
    init(tmp_path, {"interventions.csv": orders})
    assert features_on(tmp_path, "2024-06-01")["days_since_failure"] == 12


def test_the_only_date_that_could_be_the_time_is_taken(tmp_path):
    orders = "Wagon,Type,Uitgevoerd,Next due,Weight\nA,failure,2024-05-20,2025-01-01,2000\n"
    assert '"Uitgevoerd" is taken for the time' in init(tmp_path, {"orders.csv": orders}).output
    assert features_on(tmp_path, "2024-06-01")["days_since_failure"] == 12


def test_drafting_again_loses_no_feature_that_the_user_wrote(tmp_path):
    init(tmp_path, FAILURE)
    edit(tmp_path, "[features.age]", "[features.my_own]")
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--force"]).exit_code == 0
    assert "[features.my_own]" in (tmp_path / "fleet.toml.bak").read_text()
