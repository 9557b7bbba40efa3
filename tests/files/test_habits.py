"""What SAP, Excel and database clients do to an export."""

import quopri
from datetime import UTC, datetime

import pytest

from tests.files.folders import read, refusal, telemetry
from tests.files.test_formats import workbook

HEADER = ["wagon_id", "time", "kind", "Text", "Cost"]
ROWS = [
    ["W1", "14.03.2025", "repair", "Tür | door", "1.234,50"],
    ["W2", "15.03.2025", "failure", "", "7,00-"],
]
MEANT = [("W1", 14, "repair", "Tür | door", "1234.5"), ("W2", 15, "failure", None, "-7")]


def orders(history):
    rows = history.maintenance.select("wagon_id", "time", "kind", "text", "cost").rows()
    return [(wagon, time.day, *rest) for wagon, time, *rest in rows]


def tabbed(*rows):
    return "".join("\t".join(row) + "\r\n" for row in rows)


def boxed(row):
    return "|" + "|".join(cell.ljust(12) for cell in row) + "|\n"


def tagged(row_tag, cell):
    rows = ("".join(cell.format(text) for text in row) for row in [HEADER, *ROWS])
    return "".join(f"<{row_tag}>{row}</{row_tag}>\n" for row in rows)


RULE = "-" * 66 + "\n"
HTML = f"<html><body><table><tr><td>Orders</table><table>{tagged('tr', '<td><b>{}</b>&nbsp;</td>')}</table>"
SAVED = {
    "printed list": (
        f"14.04.2025  Dynamic List Display  1\n{RULE}{boxed(HEADER)}|{RULE[2:-1]}|\n{boxed(ROWS[0])}{RULE}"
        f"14.04.2025  Dynamic List Display  2\n{RULE}{boxed(HEADER)}{RULE}{boxed(ROWS[1])}"
        f"{boxed(['*', '', '', '', '1.227,50'])}{RULE}"
    ),
    "pages of tabs": tabbed(
        *(["14.04.2025", "", "List", "1"], [], ["", *HEADER], ["", *ROWS[0]], ["*", "W1", "", "", "", "1,0"]),
        *(["14.04.2025", "", "List", "2"], [], ["", *HEADER], ["", *ROWS[1]]),
    ),
    "subtotals": tabbed(
        *(HEADER, ROWS[0], ["W1 Total", "", "", "", "1"], ROWS[1]),
        *(["", "März Ergebnis", "", "", "1"], ["Gesamtergebnis", "", "", "", "n. v."]),
    ),
    "a row of units": tabbed(HEADER, ["", "", "", "-", "EUR"], *ROWS),
    "a bare sum": tabbed(HEADER, *ROWS, ["", "", "", "", "1.227,50"], []),
    "a database client": tabbed(HEADER, ["-----"] * 5, *ROWS, [], ["(2 rows affected)"]),
    "HTML": HTML,
    "web archive": "MIME-Version: 1.0\nContent-Type: multipart/related; boundary=b\n\n--b\n"
    "Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n"
    f"{quopri.encodestring(HTML.encode()).decode()}\n--b--\n",
    "Excel 2003": '<?xml version="1.0"?><Workbook><Worksheet ss:Name="A"><Table>'
    + tagged("Row", '<Cell><Data ss:Type="String">{}</Data></Cell>').replace(
        '<Cell><Data ss:Type="String"></Data></Cell><Cell>', '<Cell ss:Index="5">'
    )
    + "</Table></Worksheet></Workbook>",
    "a newer workbook": workbook(Data=[HEADER, *ROWS]),
}


@pytest.mark.parametrize("way", SAVED)
def test_what_exports_call_xls(tmp_path, way):
    assert orders(read(tmp_path, {"maintenance.xls": SAVED[way]})) == MEANT


def test_unicode_text_called_xls(tmp_path):
    files = {"maintenance.xls": tabbed(HEADER, *ROWS).encode("utf-16")}
    assert "encoding =" in refusal(tmp_path, files)
    assert orders(read(tmp_path, toml='files.encoding = "utf-16"')) == MEANT


def test_a_cell_that_spans_rows_of_a_page_counts_in_each(tmp_path):
    page = "<table><tr><th>wagon_id<th>time<tr><td rowspan=2>A<td>2025-01-05<tr><td>2025-01-06</table>"
    assert read(tmp_path, {"telemetry.xls": page}).telemetry["wagon_id"].to_list() == ["A", "A"]
    assert "middle of a table" in refusal(tmp_path, {"telemetry.xls": page[:-12]})


@pytest.mark.parametrize(
    "row",
    [
        ["W3", "", "repair", "Total brake failure", "5"],
        ["", "16.03.2025", "repair", "Total", "5"],
        ["Total 7", "soon", "repair", "", "5"],
    ],
)
def test_a_row_that_only_resembles_a_total_is_bad(tmp_path, row):
    assert "1 bad row" in refusal(tmp_path, {"maintenance.txt": tabbed(HEADER, *ROWS, row)})


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hot box near', "Flat spot", 'Wheel 36"', "Door"],
        ['"Hot box" near axle', "Flat spot", "Door", '"Cut short'],
        ['36" wheel', "Flat spot", '5" pipe', "Door"],
        ['"Cut short', '"Also cut', "Door", "Door"],
        ['"Hot" or "cold"', "Flat spot", "Door", "Door"],
    ],
)
def test_stray_quotes_swallow_no_row(tmp_path, texts):
    rows = [[f"W{number}", "14.03.2025", "repair", text] for number, text in enumerate(texts)]
    frame = read(tmp_path, {"maintenance.txt": tabbed(HEADER[:4], *rows)}).maintenance
    assert frame["wagon_id"].to_list() == ["W0", "W1", "W2", "W3"]
    assert [text.replace('"', "") for text in frame["text"]] == [text.replace('"', "") for text in texts]


def test_a_true_cell_of_several_lines_stays_one(tmp_path, capsys):
    text = 'wagon_id,time,kind,text\nW1,2025-03-14,repair,"Done:\nwheels, brakes, doors, roof"\n'
    assert read(tmp_path, {"maintenance.csv": text}).maintenance["text"].to_list() == [
        "Done:\nwheels, brakes, doors, roof"
    ]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["3,5-", "1.234,5-", "2,5+", "- 4", "\u20135"], [-3.5, -1234.5, 2.5, -4, -5]),
        (["(3.5)", "(1,234.5)", "'12"], [-3.5, -1234.5, 12]),
        (["$1,200.50", "($3.50)", "-$2"], [1200.5, -3.5, -2]),
        (["1.200,50 EUR", "3,00- EUR"], [1200.5, -3]),
        (["#DIV/0!", "#¡VALOR!", "Err:502", "#####", "ERR", "NaN", "1"], [None] * 6 + [1]),
    ],
)
def test_signs_currencies_and_error_cells(tmp_path, written, meant):
    assert read(tmp_path, telemetry(temps=written)).telemetry["temp_c"].to_list() == meant


@pytest.mark.parametrize("written", [["-3-"], ["(-3)"], ["3-4"], ["5 EUR", "5 USD"], ["EUR"], ["()"]])
def test_what_only_resembles_a_number_is_refused(tmp_path, written):
    assert "is not a number" in refusal(tmp_path, telemetry(temps=written))


@pytest.mark.parametrize(
    "zero", ["00.00.0000", "0000-00-00 00:00:00", "00000000", "31.12.9999", "1/0/1900", "0001-01-01"]
)
def test_a_date_that_was_never_set_is_no_value(tmp_path, zero):
    wagons = read(tmp_path, {"wagons.csv": f"wagon_id;built\nA;14.03.2005\nB;{zero}\n"}).wagons
    assert wagons["built"].to_list() == ["2005-03-14", None]


def test_an_event_needs_a_date_that_was_set(tmp_path):
    assert "time is empty" in refusal(tmp_path, telemetry(times=["00.00.0000"]))


def test_times_of_day_as_sap_writes_them(tmp_path):
    times = read(tmp_path, telemetry(times=["14.03.2025 081500", "14.03.2025 24:00:00"])).telemetry["time"]
    assert times.to_list() == [
        datetime(2025, 3, 14, 8, 15, tzinfo=UTC),
        datetime(2025, 3, 14, 23, 59, 59, tzinfo=UTC),
    ]


def test_no_telemetry_column_is_left_out_silently(tmp_path, capsys):
    text = "wagon_id,time,air,place,\n" + "".join(f"A,2025-01-05,{air},Lyon,1\n" for air in (1, "off", 3))
    history = read(tmp_path, {"telemetry.csv": text})
    assert history.readings == ["air"]
    assert history.telemetry["air"].to_list() == [1, None, 3]
    said = capsys.readouterr().err
    assert "line 3: air 'off' is not a number" in said
    assert "Left out the column 'place'" in said
    assert "Left out column 5" in said
    read(tmp_path, toml='files.ignore_columns = ["air", "place", ""]')
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1.234,50", "12,00", "-"], ["1234.5", "12", None]),
        (["4.0", "5.5"], ["4", "5.5"]),
        (["0,30000000000000004", "1e-07"], ["0.30000000000000004", "1e-7"]),
        (["1.1", "1.10"], None),
        (["007", "12"], None),
        (["1E5", "2E3"], None),
        (["1.234", "2.345"], None),
        (["12345678901234567890", "1"], None),
        (["True", "False"], None),
        (["1,5", "two"], None),
    ],
)
def test_details_that_are_numbers_get_one_spelling(tmp_path, written, meant):
    text = "wagon_id;time;kind;Some Detail\n" + "".join(f"A;2025-01-05;repair;{cell}\n" for cell in written)
    assert read(tmp_path, {"maintenance.csv": text}).maintenance["some_detail"].to_list() == (
        meant or written
    )


def test_no_detail_makes_a_row_bad_and_no_row_is_merged(tmp_path):
    rows = "".join(f"A,2025-01-05,repair,WO,{line},{'x' * 300}{end},b\n" for line, end in ("1a", "2b", "2b"))
    history = read(tmp_path, {"maintenance.csv": "wagon_id,time,kind,event_id,Line,Text,Text\n" + rows})
    assert history.details == ["text", "text_2"]
    assert history.maintenance["line"].to_list() == ["1", "2", "2"]
    assert history.maintenance["text"].str.len_chars().to_list() == [256] * 3
    assert history.maintenance["text"].n_unique() == 2


def test_a_detail_is_spelled_alike_in_all_the_files_of_a_source(tmp_path):
    header = "wagon_id;time;kind;event_id;line;fault;cost\n"
    files = {
        "a.csv": header + "A;2025-01-05;repair;4001.0;1.0;1.10;2,50\n",
        "b.csv": header + "A;2025-02-05;repair;4002;1;1.1;3,00\n",
    }
    frame = read(tmp_path, files, 'files.maintenance.file = "*.csv"').maintenance
    assert frame.select("event_id", "line", "fault", "cost").rows() == [
        ("4001", "1", "1.10", "2.5"),
        ("4002", "1", "1.1", "3"),
    ]
    assert read(tmp_path, toml='files.maintenance = { file = "a.csv", ignore_columns = "*" }').details == []


def test_a_short_row_of_a_printed_list_is_still_a_row(tmp_path):
    text = RULE + boxed(HEADER) + boxed(ROWS[0]) + boxed(ROWS[1][:3])
    assert read(tmp_path, {"maintenance.txt": text}).maintenance["wagon_id"].to_list() == ["W1", "W2"]


def test_a_customer_called_total_does_not_hide_a_bad_row(tmp_path):
    assert "1 bad row" in refusal(tmp_path, {"telemetry.csv": "customer,wagon_id,time\nTotal,A,soon\n"})


def test_a_detail_that_a_feature_reads_as_a_number_must_be_one(tmp_path):
    toml = '[features.km]\ntype = "last"\ndetail = "loaded_km"\n'
    text = "wagon_id;time;kind;LoadedKm\nA;2025-01-05;repair;0012,10\nA;2025-01-06;repair;12,1\n"
    history = read(tmp_path, {"maintenance.csv": text}, toml)
    assert history.maintenance["loaded_km"].to_list() == ["12.1", "12.1"]
    message = refusal(tmp_path, {"maintenance.csv": text + "A;2025-01-07;repair;far\n"}, toml)
    assert "line 4: LoadedKm 'far' is not a number" in message


def test_a_reading_that_a_pattern_names_is_never_left_out(tmp_path):
    toml = '[features.thinnest]\ntype = "last"\nreading = "Axle*_flange"\nacross = "min"\n'
    files = {"telemetry.csv": "wagon_id,time,Axle1 Flange\nA,2025-01-05,thin\n"}
    assert "Axle1 Flange 'thin' is not a number" in refusal(tmp_path, files, toml)
