"""Opening a file of any format as sheets of cells."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wagonwatch.adapters.files.columns import Columns
from wagonwatch.adapters.files.delimited import read_delimited
from wagonwatch.adapters.files.finding import as_utf8, unpacked
from wagonwatch.adapters.files.markup import is_markup, read_markup
from wagonwatch.adapters.files.sheet import Sheet
from wagonwatch.adapters.files.structured import read_json_lines, read_parquet
from wagonwatch.adapters.files.workbook import read_workbook
from wagonwatch.core.errors import UserError


@contextmanager
def open_sheets(path: Path, layout: Columns) -> Iterator[list[Sheet]]:
    """One sheet, or several of a workbook. Their lines can be asked for until the block ends."""
    name = str(path)
    with ExitStack() as stack:
        plain, form = stack.enter_context(unpacked(path))
        if not plain.stat().st_size:
            sheets = []
        elif form == "parquet":
            sheets = [read_parquet(plain, name)]
        elif form == "xlsx":
            sheets = read_workbook(plain, name, layout)
        else:
            text = stack.enter_context(as_utf8(plain, layout.source.encoding, name))
            sheets = _read_text(text, form, name, layout)
        if not sheets:
            raise UserError(f"{name} is empty, as after a failed export. Export it again, or remove it.")
        yield sheets


def _read_text(path: Path, form: str, name: str, layout: Columns) -> list[Sheet]:
    if is_markup(path):
        return read_markup(path, name, layout)
    sheet = read_json_lines(path, name) if form == "jsonl" else read_delimited(path, name, layout)
    return [] if sheet is None else [sheet]
