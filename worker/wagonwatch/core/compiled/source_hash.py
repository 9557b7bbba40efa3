"""A hash of a module's source and of all the project's modules that it imports, directly or not."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

_PACKAGES = {name: Path(str(files(name))) for name in ("wagonwatch", "wagonwatch_schemas")}
# Parsing only these is far quicker than parsing whole modules, which every start would wait for.
_OWN_IMPORT = re.compile(rb"^(?:from|import) wagonwatch[^(\n]*(?:\([^)]*\))?", re.MULTILINE)


@cache
def source_hash(module: Path) -> str:
    """It depends on content alone, so a cache that was built in one folder serves in another."""
    reached = {module}
    pending = [module]
    while pending:
        new = _imported_files(pending.pop()) - reached
        reached |= new
        pending += new
    file_hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in reached)
    return hashlib.sha256(b"".join(file_hashes)).hexdigest()


@cache
def _imported_files(module: Path) -> set[Path]:
    found = set()
    for name in _imported_names(module):
        package, *parts = name.split(".")
        if package in _PACKAGES:
            path = _PACKAGES[package].joinpath(*parts)
            found |= {file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()}
    return found


def _imported_names(module: Path) -> Iterator[str]:
    """Only top-level imports matter, since a kernel can reach nothing but its module's globals."""
    for node in ast.parse(b"\n".join(_OWN_IMPORT.findall(module.read_bytes()))).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield str(node.module)
            # What is imported may be a module itself.
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
