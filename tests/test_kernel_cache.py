"""An edit to anything that a kernel can reach gives the kernel a new cache key."""

import ast
import shutil
from pathlib import Path

import pytest

from wagonwatch.core.compiled import source_hash as hashing

FEATURES = "wagonwatch/core/features/kernel.py"
TREES = "wagonwatch/core/model/trees/predict_kernel.py"


@pytest.fixture
def key_in_copy(tmp_path, monkeypatch):
    for name, folder in list(hashing._PACKAGES.items()):
        shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", "static"))
        monkeypatch.setitem(hashing._PACKAGES, name, tmp_path / name)

    def key(module):
        hashing.source_hash.cache_clear()
        hashing._imported_files.cache_clear()
        return hashing.source_hash(tmp_path / module)

    yield key
    hashing.source_hash.cache_clear()
    hashing._imported_files.cache_clear()


@pytest.mark.parametrize(
    ("module", "edited", "changes"),
    [
        (FEATURES, FEATURES, True),
        (FEATURES, "wagonwatch/core/features/catalogue.py", True),
        (FEATURES, "wagonwatch/core/features/types/sensors.py", True),
        (FEATURES, "wagonwatch/core/times.py", True),
        (FEATURES, "wagonwatch_schemas/fields.py", True),
        (TREES, "wagonwatch/core/model/trees/simd.py", True),
        (FEATURES, "wagonwatch/core/alerts/lifecycle.py", False),
    ],
)
def test_the_key_follows_imports(key_in_copy, tmp_path, module, edited, changes):
    before = key_in_copy(module)
    with (tmp_path / edited).open("a") as source:
        source.write("EDITED = True\n")
    assert (key_in_copy(module) != before) == changes


def test_the_key_does_not_depend_on_the_folder(request):
    installed = Path(hashing.__file__).parents[3] / FEATURES
    key = hashing.source_hash(installed)
    assert request.getfixturevalue("key_in_copy")(FEATURES) == key


def test_no_import_of_the_project_is_missed():
    for module in (path for folder in hashing._PACKAGES.values() for path in folder.rglob("*.py")):
        body = ast.parse(module.read_bytes()).body
        own = {
            f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            for node in body
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        assert {name for name in own if name.startswith("wagonwatch")} <= set(hashing._imported_names(module))
