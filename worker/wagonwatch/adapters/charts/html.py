"""A page of charts in one file, which loads nothing and runs no script but its own."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

import jinja2
import orjson

from wagonwatch.adapters.charts.theme import Figure

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Chart:
    """`caption` says how to read it. `span` is its width, in sixths of the page."""

    title: str
    figure: Figure
    caption: str = ""
    span: Literal[2, 3, 6] = 3
    warning: str = ""


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are set to the left, and the rest as numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    span: Literal[2, 3, 6] = 6
    text_columns: int = 1


@dataclass(frozen=True)
class Note:
    title: str
    text: str = ""
    tone: Literal["plain", "good", "warning", "serious"] = "plain"


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each as its name, its value and a remark."""

    tiles: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class PageSection:
    """A section within another is folded until the reader opens it, unless it is `open`."""

    title: str
    blocks: Sequence["Block"]
    intro: str = ""
    open: bool = False


Block = Chart | Table | Note | Tiles | PageSection


def plotly_js() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def page(title: str, *sections: PageSection, subtitle: str = "") -> str:
    """The page's HTML. Every text is taken as text."""
    scripts = [path.read_text("utf-8") for path in (plotly_js(), _HERE / "page.js")]
    style = (_HERE / "page.css").read_text("utf-8")
    # Plotly adds its rules to an empty style element, whose hash is that of no text.
    policy = (
        f"default-src 'none'; script-src {_hashes(*scripts)}; style-src {_hashes(style, '')}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    # It would also add a style sheet for maps, and break the policy, unless an element has that sheet's id.
    taken_ids = re.findall(r'getElementById\("([0-9a-f]{64})"\)', scripts[0])
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.policies["json.dumps_function"] = lambda value, **_: orjson.dumps(value).decode()
    return templates.from_string((_HERE / "page.html").read_text("utf-8")).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        policy=policy,
        style=style,
        scripts=scripts,
        ids=taken_ids,
    )


def _hashes(*texts: str) -> str:
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    return " ".join(f"'sha256-{digest}'" for digest in digests)
