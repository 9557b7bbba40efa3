"""Finding a table's files in a data folder, and unpacking them."""

import bz2
import codecs
import fnmatch
import gzip
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from wagonwatch.core.config.files import Source, Table
from wagonwatch.core.errors import UserError

FORMATS = (
    dict.fromkeys([".csv", ".tsv", ".txt"], "csv")
    | dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl")
    | dict.fromkeys([".parquet", ".pq"], "parquet")
    | dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx")
)
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_PACKED = (*_OPENERS, ".zip", ".zst")


class EncodingError(UserError):
    """A file is not in the encoding that was stated for it."""


def stem(path: Path) -> str:
    """The name without its format and compression: `telemetry` for `Telemetry.CSV.gz`."""
    name = Path(path.name.casefold())
    while name.suffix in FORMATS or name.suffix in _PACKED:
        name = Path(name.stem)
    return name.name.strip()


def data_files(folder: Path) -> list[Path]:
    # Excel leaves ~$name.xlsx beside an open workbook.
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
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
        like = (p for p in beside if fnmatch.fnmatchcase(p.name.casefold(), wanted.name.casefold()))
        found = [wanted] if wanted.exists() else [p for p in like if not p.name.startswith((".", "~$"))]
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
    if parts := [part for part in data_files(path) if part.is_file()]:
        return parts
    raise UserError(f"{path} is a folder with no data file directly in it.")


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Path, str]]:
    """The file without its compression, and its format. It goes through the disk to spare memory."""
    packing = path.suffix.lower()
    if packing not in _PACKED:
        yield path, FORMATS.get(packing, "csv")
        return
    with tempfile.TemporaryDirectory(prefix="wagonwatch-") as scratch:
        plain = Path(scratch, "plain")
        try:
            inner = _unpack(path, plain)
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise UserError(f"{path} cannot be unpacked: {error}. Copy or compress it again.") from None
        suffix = Path(inner).suffix.lower()
        yield plain.rename(plain.with_suffix(suffix)), FORMATS.get(suffix, "csv")


def _unpack(path: Path, plain: Path) -> str:
    packing = path.suffix.lower()
    if packing == ".zst":
        import cramjam

        try:
            cramjam.zstd.decompress_into(path.read_bytes(), cramjam.File(str(plain)))
        except cramjam.DecompressionError as error:
            raise OSError(error) from None
        return path.stem
    with plain.open("wb") as target:
        if packing in _OPENERS:
            with _OPENERS[packing](path) as stream:
                shutil.copyfileobj(stream, target)
            return path.stem
        with zipfile.ZipFile(path) as archive:
            members = [n for n in archive.namelist() if not n.endswith("/") and Path(n).name[0] != "."]
            if len(members) != 1:
                raise UserError(f"{path} holds {len(members)} files, not one. Unzip it into the folder.")
            with archive.open(members[0]) as stream:
                shutil.copyfileobj(stream, target)
            return members[0]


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
