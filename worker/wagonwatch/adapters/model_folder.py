"""Model folders: plain files, named by a hash of their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig, FormatOneFleet, parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import CARD, MODEL_FORMAT, ModelCard
from wagonwatch.core.model.constant import Constant
from wagonwatch.core.model.ebm.model import Ebm
from wagonwatch.core.model.risk_model import RiskModel, Scorer
from wagonwatch.core.model.trees.treeshap import TreeShap
from wagonwatch.core.spelling import category_key

MANIFEST = "manifest.json"
FLEET = "fleet.toml"
TREES = "lightgbm.txt"
BACKGROUND = "background.json"
TABLES = "ebm.json"
# Starts the names of the trial's files: the same recipe, fitted without the held-out period.
TRIAL = "trial."

ModelFiles = dict[str, bytes]

_SCORERS: dict[str, Callable[[Mapping[str, bytes]], Scorer]] = {
    "lightgbm": lambda files: TreeShap.from_text(files[TREES].decode()),
    "ebm": lambda files: Ebm.from_bytes(files[TABLES]),
    "rules": lambda _files: Constant(),
}


def seal(files: Mapping[str, bytes]) -> ModelFiles:
    """The files with their manifest, which gives the format, each file's hash and the model id."""
    manifest = _manifest(files, json.loads(files[CARD])["format"])
    return {**files, MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n"}


def _manifest(files: Mapping[str, bytes], model_format: int) -> dict[str, Any]:
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files) if name != MANIFEST}
    model_id = hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:16]
    return {"format": model_format, "model_id": model_id, "files": hashes}


def read_files(folder: Path) -> ModelFiles:
    if not (folder / MANIFEST).is_file():
        raise UserError(
            f"{folder} is not a model folder: it has no {MANIFEST}. Make one with `wagonwatch train`."
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return {name: (folder / Path(name).name).read_bytes() for name in (MANIFEST, *manifest["files"])}
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise UserError(f"The model in {folder} is damaged: {error}. Copy or train it again.") from None


def open_model(files: Mapping[str, bytes], source: str) -> RiskModel:
    try:
        manifest = json.loads(files[MANIFEST])
        expected = _manifest(files, manifest["format"])
        if manifest["format"] > MODEL_FORMAT:
            raise UserError(
                f"The model in {source} has format {manifest['format']}. Upgrade Wagonwatch to use it."
            )
        if manifest != expected:
            changed = [
                name for name in manifest["files"] if manifest["files"][name] != expected["files"].get(name)
            ]
            raise ValueError(f"{', '.join(changed) or MANIFEST} changed after training")
        card = ModelCard.model_validate_json(files[CARD])
        if card.format != manifest["format"]:
            raise ValueError(f"{MANIFEST} changed after training")
        form = FormatOneFleet if card.format == 1 else FleetConfig
        fleet = parse_fleet(files[FLEET].decode(), f"{source}/{FLEET}", form)
        _report_merged_categories(card, source)
        return assemble(manifest["model_id"], fleet, card, files)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise UserError(f"The model in {source} is damaged: {error}. Copy or train it again.") from None


def load_model(folder: Path) -> RiskModel:
    return open_model(read_files(folder), str(folder))


def _report_merged_categories(card: ModelCard, source: str) -> None:
    """A model of format 1 told categories apart by case and spacing."""
    for name, profile in card.inputs.items():
        commonest: dict[float, str] = {}
        for text in profile.categories:
            kept = commonest.setdefault(category_key(text), text)
            if kept != text:
                notice(
                    f"The model in {source} learnt {text!r} and {kept!r} as two values of {name}. "
                    f"They are one, and are scored as {kept!r}. Train it again to learn from both."
                )
                break


def open_scorer(kind: str, files: Mapping[str, bytes]) -> Scorer:
    return _SCORERS[kind](files)


def assemble(model_id: str, fleet: FleetConfig, card: ModelCard, files: Mapping[str, bytes]) -> RiskModel:
    """The model that the card describes, with the trees or tables in `files`."""
    open_further = partial(_open_under, card.kind, files)
    return RiskModel(model_id, fleet, card, open_scorer(card.kind, files), open_further)


def _open_under(kind: str, files: Mapping[str, bytes], prefix: str) -> Scorer:
    return open_scorer(kind, _under(prefix, files))


def _under(prefix: str, files: Mapping[str, bytes]) -> ModelFiles:
    """The files whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): content for name, content in files.items() if name.startswith(prefix)}


def open_trial(files: Mapping[str, bytes], model: RiskModel) -> RiskModel:
    """The model to test on `card.held_out`. An imported model has no trial, and stands for itself."""
    own = _under(TRIAL, files)
    if not own:
        return model
    card = ModelCard.model_validate_json(own[CARD])
    return assemble(f"{model.model_id}-trial", model.fleet, card, own)


def open_background(files: Mapping[str, bytes], model: RiskModel) -> Floats:
    """Training rows whose mean risk is about the fleet's, in the form that the model scores."""
    table = json.loads(files[BACKGROUND])
    columns = [
        [cell and category_key(cell) for cell in table[name]] if feature.is_category else table[name]
        for name, feature in model.fleet.features.items()
    ]
    return np.array(columns, float).T.copy()


def model_id(files: Mapping[str, bytes]) -> str:
    return str(json.loads(files[MANIFEST])["model_id"])


def check_destination(folder: Path) -> None:
    """Only an empty folder, or one that holds a model and nothing else, may be replaced."""
    if not folder.exists():
        return
    if folder.is_mount() or folder.samefile(Path.cwd()):
        raise UserError(
            f"A model replaces its folder whole, which {folder} does not allow. "
            f"Choose a folder inside it, such as {folder / 'model'}."
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        ours = {MANIFEST, *manifest["files"]} if "model_id" in manifest else set()
    except (ValueError, KeyError, TypeError, OSError):
        ours = set()
    others = sorted({path.name for path in folder.iterdir()} - ours)
    if others:
        raise UserError(
            f"{folder} holds {others[0]}, which is not part of a model and would be lost. "
            "Choose a new or empty folder."
        )


def write_model(files: Mapping[str, bytes], folder: Path) -> None:
    """The folder appears whole or not at all, and never holds files of two models."""
    check_destination(folder)
    folder = folder.resolve()
    draft = folder.with_name(f".{uuid.uuid4().hex}.part")
    old = folder.with_name(f".{uuid.uuid4().hex}.old")
    draft.mkdir(parents=True)
    try:
        for name, content in files.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
