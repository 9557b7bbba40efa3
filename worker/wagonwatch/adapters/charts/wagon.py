"""One wagon's explanation, in probability."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wagonwatch.adapters.charts import theme as t
from wagonwatch.adapters.charts.theme import Figure, Json, Mark

Reason = Mapping[str, Any]

_POINTS = re.compile(r"\s?: [+-]?[\d.,]+ points?$")
_USUAL = re.compile(r" \((fleet median|most wagons|médiane du parc|le plus courant).*\)$")


class _Step(NamedTuple):
    label: str
    text: str
    size: float


def waterfall(
    reasons: Sequence[Reason],
    base_risk: float,
    fleet_risk: float | None = None,
    *,
    threshold: float | None = None,
    top: int = 8,
) -> Figure:
    """From the base risk to the wagon's, a reason at a time. A reason has `points` and `text`."""
    steps = _steps(reasons, top)
    edges = base_risk + np.cumsum([0, *(step.size for step in steps)])
    rows = range(1, len(steps) + 1)
    moves = _bars(steps, edges[:-1].tolist(), list(rows)) | {
        "text": [t.signed(100 * step.size) for step in steps],
        "textposition": "outside",
        "width": 0.62,
    }
    totals = {
        "type": "bar",
        "orientation": "h",
        "x": [base_risk, float(edges[-1])],
        "y": [0, len(steps) + 1],
        "width": 0.62,
        "marker": {"color": [t.GREY, t.INK]},
        "text": [t.percent(base_risk), t.percent(edges[-1])],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    reach = 1.14 * max(edges.max(), fleet_risk or 0, threshold or 0)
    chart = t.figure(
        [moves, totals],
        height=36 * (len(steps) + 2) + 90,
        barmode="overlay",
        xaxis=t.axis("Risk of failure", range=[float(min(edges.min(), 0)), float(reach)], **t.PERCENT),
        yaxis=t.rows_axis(["Base risk", *(step.label for step in steps), "This wagon"], 40),
        margin={"l": 12, "r": 24, "t": 38, "b": 12},
    )
    for row, edge in enumerate(edges.tolist()):
        ends = {"x0": edge, "x1": edge, "y0": row + 0.31, "y1": row + 0.69}
        chart["layout"]["shapes"].append({"type": "line", "line": {"color": t.GREY, "width": 1}, **ends})
    if fleet_risk is not None:
        t.rule(chart, "x", Mark(fleet_risk, f"fleet {t.percent(fleet_risk)}"))
    if threshold is not None:
        t.rule(chart, "x", Mark(threshold, f"alert at {t.percent(threshold)}"), t.INK, "dash", yshift=14)
    return chart


def force(
    reasons: Sequence[Reason], base_risk: float, fleet_risk: float | None = None, *, top: int = 8
) -> Figure:
    """What raises the risk pushes from the left, what lowers it from the right, and they meet at the risk."""
    steps = _steps(reasons, top)
    risk = base_risk + sum(step.size for step in steps)
    # Keyed by whether a step raises the risk. Each side's bars are laid outwards from the risk.
    ends = {True: risk, False: risk}
    starts = []
    for step in steps:
        ends[step.size > 0] -= step.size
        starts.append(ends[step.size > 0])
    marks = [*ends.values(), base_risk, base_risk if fleet_risk is None else fleet_risk]
    low = min(marks)
    high = max(marks)
    span = max(high - low, 1e-6)
    bars: Json = _bars(steps, starts, [0] * len(steps)) | {
        "text": [
            f"{t.signed(100 * s.size)} ▶" if s.size > 0 else f"◀ {t.signed(100 * s.size)}" for s in steps
        ],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"color": "white"},
        "width": 0.8,
    }
    bars["marker"]["line"] = {"color": "white", "width": 1.5}
    ticks: Json = {
        "side": "top",
        "showgrid": False,
        "showline": True,
        "ticks": "outside",
        "tickcolor": t.GREY,
    }
    # The bars may reach past 0% or 100%, where no tick belongs.
    tick = min(
        size * 10.0**power
        for power in range(-7, 1)
        for size in (1, 2, 5)
        if size * 10.0**power > min(span, 1) / 7
    )
    ticks["tickvals"] = t.numbers(
        np.arange(max(low // tick, 0), min(high + tick, 1 + tick / 2) / tick) * tick
    )
    chart = t.figure(
        [bars],
        height=230,
        barmode="overlay",
        uniformtext={"mode": "hide", "minsize": 11},
        xaxis=t.axis(range=[low - 0.07 * span, high + 0.07 * span], **ticks, **t.PERCENT),
        yaxis={"visible": False, "range": [-2.6, 2.1], "fixedrange": True},
    )
    pins = [("this wagon", risk, 0.6, t.INK), ("base", base_risk, 1.1, t.MUTED)]
    if fleet_risk is not None:
        pins.append(("fleet", fleet_risk, 1.55, t.MUTED))
    for name, at, y, colour in pins:
        _pin(chart, at, y, colour, "solid" if colour == t.INK else "dot")
        size = 14 if colour == t.INK else 11
        t.annotate(
            chart, f"{name} {t.percent(at)}", colour, size, x=at, y=y, yanchor="bottom", bgcolor="white"
        )
    named = [
        (start + s.size / 2, s) for start, s in zip(starts, steps, strict=True) if abs(s.size) > span / 25
    ]
    # Each label has a line of its own, so that none overlap at any width. Where there is room they all run
    # one way, in steps, and cross no pin.
    places = [(at - low) / span for at, _ in named[:4]]
    # Labels left of `turn`, as a share of the width, run to the right, and the others to the left.
    turn = 0.5
    if min(places, default=1) > 0.3:
        turn = 0
    elif max(places) < 0.7:
        turn = 1
    for row, (at, step) in enumerate(sorted(named[:4], key=lambda pair: pair[0], reverse=turn == 1)):
        y = -0.8 - 0.5 * row
        colour = t.RED if step.size > 0 else t.BLUE
        _pin(chart, at, y, colour, "solid")
        side = "left" if at < low + span * turn else "right"
        text = step.label if len(step.label) <= 60 else step.label[:59] + "…"
        t.annotate(chart, text, t.INK, x=at, y=y, xanchor=side, bgcolor="white")
    return chart


def _pin(chart: Figure, at: float, y: float, colour: str, dash: str) -> None:
    line = {"color": colour, "width": 1, "dash": dash}
    chart["layout"]["shapes"].append(
        {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": y, "line": line, "layer": "below"}
    )


def _steps(reasons: Sequence[Reason], top: int) -> list[_Step]:
    ranked = sorted((r for r in reasons if r["points"]), key=lambda reason: -abs(reason["points"]))
    shown = ranked if len(ranked) <= top + 1 else ranked[:top]
    steps = [_Step(_USUAL.sub("", _POINTS.sub("", r["text"])), r["text"], r["points"] / 100) for r in shown]
    rest = ranked[len(shown) :]
    if rest:
        label = f"{len(rest)} other features"
        points = sum(reason["points"] for reason in rest)
        steps.append(_Step(label, f"{label}: {t.signed(points)} points", points / 100))
    return steps


def _bars(steps: list[_Step], starts: list[float], rows: list[int]) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "base": starts,
        "x": [step.size for step in steps],
        "y": rows,
        "marker": {"color": [t.RED if step.size > 0 else t.BLUE for step in steps]},
        "cliponaxis": False,
        **t.hover(step.text for step in steps),
    }
