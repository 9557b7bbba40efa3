"""Writing a first `fleet.toml` for a data folder, and telling the user what was decided."""

import shlex
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wagonwatch.adapters.files import read_history
from wagonwatch.core.config.files import Source
from wagonwatch.core.config.fleet import FleetConfig, parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.offline.init.draft import ANY_FEATURE, Draft
from wagonwatch.offline.init.survey import Survey
from wagonwatch.offline.init.toml_text import TomlText


def write_fleet(folder: Path, *, force: bool = False, encoding: str | None = None) -> str:
    """Write the file, and return what to tell the user."""
    path = folder / "fleet.toml"
    if path.exists() and not force:
        raise UserError(f"{path} exists. Edit it, or draft its features again with --force.")
    earlier = _earlier_settings(path) if path.exists() else {}
    kept = earlier or {}
    if encoding:
        kept.setdefault("files", {})["encoding"] = _checked(encoding)
    survey = Survey(folder, kept.get("files", {}))
    if not survey.exports:
        problem = f"{folder} has no wagons.csv, telemetry.csv, maintenance.csv or the like."
        raise UserError("\n".join([problem, *survey.notes]))
    draft = Draft(folder, survey.exports, kept)
    text = draft.text()
    fleet = parse_fleet(text)
    report = []
    if path.exists():
        backup = path.replace(path.with_name("fleet.toml.bak"))
        report.append(f"The earlier file is now {backup}.")
    if earlier is None:
        report.append("It has a mistake, so none of its settings were kept.")
    path.write_text(text, encoding="utf-8")

    report.append(f"Wrote {path} with {len(fleet.features)} features, from:")
    for export in survey.exports:
        report.append(f"  {export.table}: {export.label}")
        report += [f"    {note}" for note in export.notes]
        # The trial below reads the files again, and they may be large.
        export.sheets.clear()
    report += survey.notes
    if draft.proposals.left_out:
        report.append("Columns with no feature:")
        report += [f"  {out.table}, {out.column}: {out.reason}." for out in draft.proposals.left_out]
    tasks = draft.tasks if draft.is_blocked else draft.tasks + _reading_problems(folder, fleet)
    if tasks:
        report += ["Left for you:", *(f"- {task}" for task in tasks)]
    quoted = shlex.quote(str(folder))
    if draft.is_blocked:
        report.append(
            f"Then, for features of the rows that cannot be read yet: wagonwatch init {quoted} --force"
        )
    report.append(f"{'Then' if tasks else 'Next'}: wagonwatch train {quoted} --out model")
    return "\n".join(report)


def _earlier_settings(path: Path) -> dict[str, Any] | None:
    """The file as TOML reads it, or None if a mistake in it prevents keeping its settings."""
    try:
        kept = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        settings = TomlText()
        settings.put_all({name: keys for name, keys in kept.items() if name not in ("features", "rules")})
        parse_fleet(str(settings) + ANY_FEATURE)
    except (ValueError, TypeError, UserError):
        return None
    return kept


def _checked(encoding: str) -> str:
    try:
        return Source(encoding=encoding).encoding
    except ValidationError:
        raise UserError(f"--encoding: {encoding!r} is not an encoding. Use a name such as cp1252.") from None


def _reading_problems(folder: Path, fleet: FleetConfig) -> list[str]:
    try:
        read_history(folder, fleet)
    except UserError as error:
        return [str(error)]
    return []
