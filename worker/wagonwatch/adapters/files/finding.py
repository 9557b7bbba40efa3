"""Finding a table's files in a data folder, and unpacking them."""

import codecs
import fnmatch
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from xopen import xopen

from wagonwatch.core.config.files import Source, Table
from wagonwatch.core.errors import UserError

FORMATS = (
    dict.fromkeys([".csv", ".tsv", ".txt"], "csv")
    | dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl")
    | dict.fromkeys([".parquet", ".pq"], "parquet")
    | dict.fromkeys([".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"], "xlsx")
)
_PACKED = (".gz", ".xz", ".bz2", ".zst", ".zip")
# How the two kinds of Excel file, and OpenDocument, begin.
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class EncodingError(UserError):
    """A file is not in the encoding that was stated for it."""


def stem(path: Path) -> str:
    """The name without its format and compression: `telemetry` for `Telemetry.CSV.gz`."""
    name = Path(path.name.casefold())
    while name.suffix in FORMATS or name.suffix in _PACKED:
        name = Path(name.stem)
    return name.name.strip()


def _is_visible(path: Path) -> bool:
    # Excel leaves ~$name.xlsx beside an open workbook.
    return not path.name.startswith((".", "~$"))


def data_files(folder: Path) -> list[Path]:
    visible = filter(_is_visible, folder.iterdir())
    return sorted(path for path in visible if path.suffix.lower() in (*FORMATS, *_PACKED))


def find(folder: Path, table: Table, source: Source) -> list[Path]:
    if not source.file:
        found = [path for path in data_files(folder) if stem(path) == table]
        if len(found) > 1:
            raise UserError(
                f"{folder} holds {' and '.join(path.name for path in found)}. Remove one, or choose "
                f'in fleet.toml, under [files.{table}]: file = "{found[0].name}".'
            )
        return [part for path in found for part in _parts(path)]
    paths: list[Path] = []
    for pattern in source.file:
        wanted = folder / pattern
        beside = sorted(wanted.parent.iterdir()) if wanted.parent.is_dir() else []
        like = [path for path in beside if fnmatch.fnmatchcase(path.name.casefold(), wanted.name.casefold())]
        found = [wanted] if wanted.exists() else list(filter(_is_visible, like))
        if not found:
            raise UserError(
                f"{folder} has no file {pattern!r}, which files.{table}.file in fleet.toml names."
            )
        paths += (part for path in found for part in _parts(path))
    return list(dict.fromkeys(paths))


def _parts(path: Path) -> list[Path]:
    """Spark and its kin write a table as a folder of parts."""
    if not path.is_dir():
        return [path]
    parts = [part for part in data_files(path) if part.is_file()]
    if parts:
        return parts
    raise UserError(f"{path} is a folder with no data file directly in it.")


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Path, str]]:
    """The file without its compression, and its format. It goes through the disk to spare memory."""
    if path.suffix.lower() not in _PACKED:
        yield path, _format(path)
        return
    with tempfile.TemporaryDirectory(prefix="wagonwatch-") as scratch:
        try:
            with _packed_file(path) as (stream, name):
                plain = Path(scratch, "plain").with_suffix(Path(name).suffix.lower())
                with plain.open("wb") as target:
                    shutil.copyfileobj(stream, target)
        except UserError:
            raise
        except Exception as error:  # Each library that xopen may choose has errors of its own.
            raise UserError(f"{path} cannot be unpacked: {error}. Copy or compress it again.") from None
        yield plain, _format(plain)


@contextmanager
def _packed_file(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The one file inside, and its name."""
    if path.suffix.lower() != ".zip":
        with xopen(path, "rb", threads=0) as stream:
            yield stream, path.stem
        return
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/")]
        members = [name for name in members if not Path(name).name.startswith(".")]
        if len(members) != 1:
            raise UserError(f"{path} holds {len(members)} files, not one. Unzip it into the folder.")
        with archive.open(members[0]) as member:
            yield member, members[0]


def _format(path: Path) -> str:
    """SAP and web applications save text and HTML as `.xls`, so a workbook is known by its first bytes."""
    with path.open("rb") as file:
        if file.read(4) in _WORKBOOK_STARTS:
            return "xlsx"
    by_name = FORMATS.get(path.suffix.lower(), "csv")
    return "csv" if by_name == "xlsx" else by_name


def open_utf8(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


@contextmanager
def as_utf8(path: Path, encoding: str, name: str) -> Iterator[Path]:
    """The file in UTF-8, the one encoding that Polars reads."""
    try:
        if codecs.lookup(encoding).name.startswith("utf-8"):
            yield path
            return
        with tempfile.TemporaryDirectory(prefix="wagonwatch-") as scratch:
            copy = Path(scratch, "text")
            with path.open(encoding=encoding) as text, copy.open("w", encoding="utf-8") as target:
                shutil.copyfileobj(text, target)
            yield copy
    except UnicodeError:
        raise EncodingError(
            f"{name} is not {encoding} text. Save it as UTF-8, or name its encoding in fleet.toml, under "
            '[files]: encoding = "cp1252" for Excel\'s CSV in western Europe, "utf-16" for its Unicode text.'
        ) from None
