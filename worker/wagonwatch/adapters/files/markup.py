"""Tables in HTML, in a web archive (MHTML) or in Excel 2003's XML. Exports often call these `.xls`."""

import email
import email.policy
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import zip_longest
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files.columns import HEADER_WITHIN, Columns
from wagonwatch.adapters.files.finding import open_utf8
from wagonwatch.adapters.files.numbers import TWO_WAYS
from wagonwatch.adapters.files.sheet import Sheet, numbered
from wagonwatch.adapters.files.workbook import choose_sheets, sheets_asked_for
from wagonwatch.core.errors import UserError

_MARKUP = re.compile(
    r"\s*<(!doctype|!--|\?xml|html|head|meta|body|style|div|table|workbook)\b|MIME-Version:", re.I
)
_ROW_TAGS = ("tr", "row")
_CELL_TAGS = ("td", "th", "cell")
# As many as a sheet of Excel 2003 has. It bounds what one attribute can ask for.
_MAX_SPAN = 256


def is_markup(path: Path) -> bool:
    with open_utf8(path) as file:
        return _MARKUP.match(file.read(1000)) is not None


def read_markup(path: Path, name: str, layout: Columns) -> list[Sheet]:
    """Each table in the file counts as a sheet."""
    with open_utf8(path) as file:
        text = file.read()
    parser = _TableParser()
    parser.feed(text if text.lstrip().startswith("<") else _page_in_archive(text))
    parser.close()
    if parser.open_tables:
        raise UserError(f"{name} ends in the middle of a table, as after a failed export. Export it again.")
    if not parser.tables:
        raise UserError(f"{name} is a web page or XML with no table in it. Save it again as xlsx or CSV.")
    titles = sheets_asked_for(list(parser.tables), name, layout)
    tops = {title: parser.tables[title][:HEADER_WITHIN] for title in titles}
    sheets = []
    for title in choose_sheets(tops, name, layout):
        at = layout.header_row(tops[title])
        if at is not None:
            own_name = name if len(parser.tables) == 1 else f"{name}, sheet {title!r}"
            sheets.append(_sheet(own_name, parser.tables[title], at))
    return sheets


def _page_in_archive(text: str) -> str:
    message = email.message_from_bytes(text.encode(), policy=email.policy.default)
    pages = (part for part in message.walk() if part.get_content_type() == "text/html")
    return "".join(page.get_payload(decode=True).decode() for page in pages)  # type: ignore[union-attr]


def _sheet(name: str, rows: list[list[str]], at: int) -> Sheet:
    columns = list(zip_longest(*rows[at:], fillvalue=""))
    headers = [column[0] for column in columns]
    cells = pl.DataFrame(
        pl.Series(str(position), [cell or None for cell in column[1:]], pl.String)
        for position, column in enumerate(columns)
    )
    titles = tuple(map("".join, rows[:at]))
    return Sheet(name, headers, cells, numbered(at + 2), "unknown", "row", titles=titles)


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    # The pieces of the cell that is being read, and its attributes.
    text: list[str] | None = None
    attributes: dict[str, str | None] = field(default_factory=dict)
    # A cell that spans rows counts in each. By column: its text, and the number of the last such row.
    from_above: dict[int, tuple[str, int]] = field(default_factory=dict)

    def start_row(self) -> None:
        self.end_cell()
        self.rows.append([])
        self._fill_from_above()

    def start_cell(self, attributes: dict[str, str | None]) -> None:
        self.end_cell()
        if not self.rows:
            self.start_row()
        self.text = []
        self.attributes = attributes

    def end_cell(self) -> None:
        if self.text is None:
            return
        row = self.rows[-1]
        text = " ".join("".join(self.text).split())
        self.text = None
        if self.attributes.get("ss:type") == "Number" and re.match(TWO_WAYS, text):
            text += "0"  # It shows that the point is a decimal point.
        # Excel's XML leaves out empty cells, and numbers the next one from 1.
        row += [""] * (self._count("ss:index") - 1 - len(row))
        rows_below = max(self._count("rowspan") - 1, self._count("ss:mergedown"))
        columns_beside = max(self._count("colspan") - 1, self._count("ss:mergeacross"))
        for cell in [text] + [""] * columns_beside:
            if rows_below:
                self.from_above[len(row)] = (cell, len(self.rows) + rows_below)
            row.append(cell)
        self._fill_from_above()

    def _count(self, attribute: str) -> int:
        given = re.fullmatch(r"[0-9]{1,9}", self.attributes.get(attribute) or "")
        if given is None:
            return 0
        return int(given[0]) if attribute in ("rowspan", "ss:mergedown") else min(int(given[0]), _MAX_SPAN)

    def _fill_from_above(self) -> None:
        row = self.rows[-1]
        while len(row) in self.from_above:
            text, last_row = self.from_above[len(row)]
            if len(self.rows) > last_row:
                return
            row.append(text)


class _TableParser(HTMLParser):
    """It expands no entity but HTML's own, and fetches nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: dict[str, list[list[str]]] = {}
        self.open_tables: list[_Table] = []
        self._title: str | None = None
        self._in_comment = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.removeprefix("ss:")
        if tag == "worksheet":
            self._title = dict(attrs).get("ss:name")
        elif tag == "table":
            self.open_tables.append(_Table())
            self.tables[self._title or f"Table {len(self.tables) + 1}"] = self.open_tables[-1].rows
            self._title = None
        elif not self.open_tables:
            return
        elif tag in _ROW_TAGS:
            self.open_tables[-1].start_row()
        elif tag in _CELL_TAGS:
            self.open_tables[-1].start_cell(dict(attrs))
        elif tag == "data":
            self.open_tables[-1].attributes |= dict(attrs)
        elif tag == "comment":
            self._in_comment = True
        elif tag in ("br", "p", "div"):
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        tag = tag.removeprefix("ss:")
        if tag == "comment":
            self._in_comment = False
        if self.open_tables and tag in ("table", *_ROW_TAGS, *_CELL_TAGS):
            self.open_tables[-1].end_cell()
            if tag == "table":
                self.open_tables.pop()

    def handle_data(self, data: str) -> None:
        text = self.open_tables[-1].text if self.open_tables else None
        if text is not None and not self._in_comment:
            text.append(data)
