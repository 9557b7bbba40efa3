"""Whatever the manual points at exists, and so does each page that the code points at."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "worker" / "wagonwatch"
PAGES = [
    ROOT / "README.md",
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("benchmarks/*.md"),
    *ROOT.glob("examples/*/*.md"),
]
FOLDERS = ["worker", "schemas", "tests", "deploy", "benchmarks", "examples", "docs", ".ci"]
SUBPACKAGES = [folder.name for folder in PACKAGE.iterdir() if (folder / "__init__.py").exists()]
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, FOLDERS + SUBPACKAGES))})/[\w./-]*\w")

every_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", read(page), flags=re.M | re.S)


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@every_page
def test_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


@every_page
def test_source_paths_exist(page):
    paths = SOURCE_PATH.findall(read(page))
    assert [path for path in paths if not (ROOT / path).exists() and not (PACKAGE / path).exists()] == []


@every_page
def test_python_names_can_be_imported(page):
    text = read(page)
    names = re.findall(r"python -m ([\w.]+)", text)
    for module, members in re.findall(r"^from (wagonwatch[\w.]*) import (.+)", text, re.M):
        names += [f"{module}:{member.strip()}" for member in members.split(",")]
    # Topics are also called `wagonwatch.something`, so a dotted name counts if it is called or names a class.
    names += re.findall(r"\b(wagonwatch(?:\.\w+)+)\(", text)
    names += re.findall(r"`(wagonwatch(?:\.\w+)*\.[A-Z]\w*)`", text)
    for name in names:
        pkgutil.resolve_name(name)


def test_the_code_names_only_pages_that_exist():
    sources = [
        *PACKAGE.rglob("*.py"),
        *ROOT.glob("deploy/*/*"),
        *ROOT.glob("examples/*/*"),
        *ROOT.glob("*.yml"),
    ]
    text = "\n".join(read(source) for source in sources if source.is_file())
    links = re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", text)
    assert links
    assert [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_readme_links_to_every_page():
    readme = read(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_each_step_of_an_event_names_a_function_of_its_file():
    steps = re.findall(r"^\| \d+ \| `(\S+)\.py` \| `(\S+)` \|", read(ROOT / "docs" / "architecture.md"), re.M)
    assert steps
    for path, function in steps:
        assert callable(pkgutil.resolve_name(f"wagonwatch.{path.replace('/', '.')}:{function}"))
