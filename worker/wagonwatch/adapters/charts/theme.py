"""The look of every chart, and the way in which text and numbers get into one."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Json = dict[str, Any]
Figure = Json

# Okabe and Ito's palette. A dash, a symbol or a sign always says the same as the colour.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
AMBER = "#e69f00"
PINK = "#cc79a7"
SKY = "#56b4e9"
INK = "#1c2733"
MUTED = "#566575"
GREY = "#9aa7b4"
GRID = "#e8ecf0"
COLOURS = (BLUE, RED, GREEN, PINK, AMBER, SKY)
DASHES = ("solid", "dash", "dashdot", "dot", "longdash", "longdashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down")
FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif'
PERCENT = {"tickformat": ".3~p", "hoverformat": ".3~p"}

# Plotly reads tags, entities, %{templates} and $TeX$ in any label.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", "$": "&#36;"})


@dataclass(frozen=True)
class Mark:
    """A labelled line across a chart. `at` is a number, or an ISO time on an axis of time."""

    at: float | str
    label: str = ""


def escape(text: object) -> str:
    return str(text).translate(_ESCAPES)


def wrap(text: object, width: int = 34, lines: int = 2) -> str:
    """Escaped, and short enough to leave room for the chart."""
    parts = textwrap.wrap(str(text), width, max_lines=lines, placeholder="…")
    return "<br>".join(map(escape, parts))


def numbers(values: ArrayLike) -> list[Any]:
    """Six significant digits, with None for a gap."""
    array = np.asarray(values, float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in array.tolist()]


def number(value: float) -> str:
    if not math.isfinite(value):
        return "missing"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(risk: float) -> str:
    return f"{100 * risk:.{2 if risk < 0.001 else 1}f}%"


def signed(value: float, decimals: int = 1) -> str:
    return f"{value:+.{decimals}f}".replace("-", "−")


def hover(texts: Iterable[object]) -> Json:
    return {"hovertext": [wrap(text, 60, 4) for text in texts], "hoverinfo": "text"}


def axis(title: str = "", **given: Any) -> Json:
    return {
        "title": {"text": wrap(title, 56), "font": {"size": 12, "color": MUTED}, "standoff": 8},
        "gridcolor": GRID,
        "linecolor": GREY,
        "zeroline": False,
        "automargin": True,
        "ticks": "",
        "ticklabelstandoff": 4,
        "tickfont": {"size": 11, "color": MUTED},
        **given,
    }


def rows_axis(labels: Sequence[str], width: int = 34) -> Json:
    """Labels from the top down, at 0, 1, 2... Plotly's own categories would merge equal labels."""
    return axis(
        tickvals=list(range(len(labels))),
        ticktext=[wrap(label, width) for label in labels],
        range=[len(labels) - 0.4, -0.6],
        tickfont={"size": 12, "color": INK},
        ticklabelstandoff=8,
        showgrid=False,
        fixedrange=True,
    )


def columns_axis(labels: Sequence[str], title: str = "") -> Json:
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [wrap(label, 16) for label in labels]}
    return axis(title, range=[-0.6, len(labels) - 0.4], showgrid=False, ticklabeloverflow="allow", **ticks)


def figure(data: list[Json], height: int = 320, **layout: Any) -> Figure:
    return {
        "data": data,
        "layout": {
            "height": height,
            "font": {"family": FONT, "size": 12, "color": INK},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "margin": {"l": 12, "r": 16, "t": 24, "b": 12},
            "showlegend": False,
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": 11}},
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"family": FONT, "color": INK}},
            "dragmode": False,
            "shapes": [],
            "annotations": [],
            **layout,
        },
        "config": {"responsive": True, "displayModeBar": False, "typesetMath": False},
    }


def annotate(chart: Figure, text: str, colour: str = MUTED, size: int = 11, **place: Any) -> None:
    font = {"size": size, "color": colour}
    chart["layout"]["annotations"].append({"text": escape(text), "showarrow": False, "font": font, **place})


def rule(chart: Figure, along: str, mark: Mark, colour: str = MUTED, dash: str = "dot", **place: Any) -> None:
    """Draw `mark` at its place on the axis `along`, which is "x" or "y"."""
    across = "y" if along == "x" else "x"
    span = {f"{across}ref": f"{across} domain", f"{across}0": 0, f"{across}1": 1}
    ends = {f"{along}0": mark.at, f"{along}1": mark.at}
    line = {"color": colour, "width": 1.2, "dash": dash}
    chart["layout"]["shapes"].append({"type": "line", "line": line, **span, **ends})
    if mark.label:
        aside: Json = {"xanchor": "right"} if along == "y" else {}
        where: Json = {along: mark.at, f"{across}ref": f"{across} domain", across: 1, "yanchor": "bottom"}
        annotate(chart, mark.label, colour, **(where | aside | place))
