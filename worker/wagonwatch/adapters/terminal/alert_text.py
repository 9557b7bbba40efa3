"""An alert message, for a person at a terminal."""

import re
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Users' text must not reach a terminal as escape codes."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def describe_alert(message: dict[str, Any]) -> str:
    data = message["data"]
    step = message["type"].rpartition(".")[2]
    detail = data["resolution"] or data["change"] or data["severity"]
    minute = data["as_of"][: len("2026-01-31T12:00")].replace("T", " ")
    lines = [
        f"{minute}  {step.upper()} ({detail.replace('_', ' ')})  "
        f"wagon {data['wagon_id']}  risk {data['risk']:.0%} in {data['horizon_days']:g} days "
        f"(fleet {data['fleet_risk']:.0%})"
    ]
    latest = data["history"][-1]
    if by := latest.get("by"):
        said = ": ".join(filter(None, (by, data["finding"], latest["note"])))
        lines.append(f"  by       {said}")
    elif step != "resolved":
        reasons = [reason for reason in data["reasons"] if reason["contribution"] > 0]
        parts = {
            "why": reasons[:3],
            "why now": data["why_now"][:1],
            "do": data["actions"][:1],
            "data": data["data_quality"][:2],
        }
        if data["advice"] and not (data["actions"] and data["actions"][0]["clears"]):
            parts["do"] = [{"text": data["advice"]}, *parts["do"]]
        for heading, items in parts.items():
            for i, item in enumerate(items):
                margin = heading if i == 0 else ""
                lines.append(f"  {margin:<8} {item['text']}")
    return "\n".join(map(printable, lines))


def describe_worklist(messages: list[dict[str, Any]], total: int) -> list[str]:
    if not messages:
        return ["No alert is open."]
    rows: list[tuple[str, ...]] = [("wagon", "risk", "severity", "status", "raised", "main reason")]
    for data in (message["data"] for message in messages):
        main = next((reason["text"] for reason in data["reasons"] if reason["contribution"] > 0), "")
        cells = (
            data["wagon_id"],
            f"{data['risk']:.0%}",
            data["severity"],
            data["status"],
            data["raised_at"].partition("T")[0],
            main,
        )
        rows.append(tuple(map(printable, cells)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    if total > len(messages):
        lines.append(f"{total - len(messages):,} more are open; raise --limit to see them.")
    return lines
