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
    detail = data["resolution"] or data["change"] or ", ".join(data.get("news", [])) or data["severity"]
    minute = data["as_of"][: len("2026-01-31T12:00")].replace("T", " ")
    headline = f"{minute}  {step.upper()} ({detail.replace('_', ' ')})  wagon {data['wagon_id']}"
    if _has_risk(data):
        headline += (
            f"  risk {data['risk']:.0%} in {data['horizon_days']:g} days (fleet {data['fleet_risk']:.0%})"
        )
    lines = [headline]
    latest = data["history"][-1]
    if by := latest.get("by"):
        said = ": ".join(filter(None, (by, data["finding"], latest["note"])))
        lines.append(f"  by       {said}")
    elif step != "resolved":
        for heading, texts in _sections(data).items():
            for i, text in enumerate(texts):
                margin = heading if i == 0 else ""
                lines.append(f"  {margin:<8} {text}")
    return "\n".join(map(printable, lines))


def _sections(data: dict[str, Any]) -> dict[str, list[str]]:
    """The texts under each heading. A message from an earlier release lacks some fields."""
    sections = {"held by": _texts(data.get("triggers", []))}
    if _is_held_by_model(data):
        reasons = [reason for reason in data["reasons"] if reason["contribution"] > 0]
        sections["why"] = _texts(reasons[:3])
        sections["why now"] = _texts(_moves_with_the_risk(data)[:1])
        sections["part"] = [f"{part['component']}: {part['risk']:.0%}" for part in data.get("parts", [])[:1]]
    if len(data.get("outlook", [])) > 1:
        sections["outlook"] = [
            ", ".join(f"{step['risk']:.0%} in {step['days']:g} days" for step in data["outlook"])
        ]
    sections["done"] = list(map(_visit, data.get("work_done", [])[-1:]))
    sections["do"] = _texts(data["actions"][:1])
    if data["advice"] and not (data["actions"] and data["actions"][0]["clears"]):
        sections["do"].insert(0, data["advice"])
    sections["data"] = _texts(data["data_quality"][:2])
    if data.get("in_register") is False:
        sections["data"].append("this wagon is not in the register")
    return sections


def _has_risk(data: dict[str, Any]) -> bool:
    """The risk of a model of rules alone is a placeholder, to which no feature contributes."""
    return any(reason["contribution"] for reason in data["reasons"])


def _moves_with_the_risk(data: dict[str, Any]) -> list[dict[str, Any]]:
    """The largest move may go against the rest, and then does not say why the risk has changed."""
    if not data["reference"]:
        return []
    has_risen = data["log_odds"] >= data["reference"]["log_odds"]
    return [move for move in data["why_now"] if (move["change"] > 0) == has_risen]


def _texts(items: list[dict[str, Any]]) -> list[str]:
    return [item["text"] for item in items]


def _visit(visit: dict[str, Any]) -> str:
    lines = (" ".join(filter(None, (line["kind"], line["component"]))) for line in visit["lines"])
    return f"{visit['time'].partition('T')[0]}: {', '.join(dict.fromkeys(lines))}"


def _is_held_by_model(data: dict[str, Any]) -> bool:
    return "triggers" not in data or any(trigger["type"] == "model" for trigger in data["triggers"])


def _main_reason(data: dict[str, Any]) -> str:
    """The rule or the check that comes first, or else what raises the risk most."""
    triggers = [trigger for trigger in data.get("triggers", [])[:1] if trigger["type"] != "model"]
    reasons = [reason for reason in data["reasons"] if reason["contribution"] > 0]
    return next(iter(_texts(triggers + reasons)), "")


def describe_worklist(messages: list[dict[str, Any]], total: int) -> list[str]:
    if not messages:
        return ["No alert is open."]
    rows: list[tuple[str, ...]] = [("wagon", "risk", "severity", "status", "raised", "main reason")]
    for data in (message["data"] for message in messages):
        cells = (
            data["wagon_id"],
            f"{data['risk']:.0%}" if _has_risk(data) else "-",
            data["severity"],
            data["status"],
            data["raised_at"].partition("T")[0],
            _main_reason(data),
        )
        rows.append(tuple(map(printable, cells)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    if total > len(messages):
        lines.append(f"{total - len(messages):,} more are open; raise --limit to see them.")
    return lines
