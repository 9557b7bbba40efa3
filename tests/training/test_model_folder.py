"""Writing a model, and opening it later."""

import json
import os
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.training.fleets import run
from wagonwatch.adapters.model_folder import (
    load_model,
    open_background,
    open_model,
    open_trial,
    read_files,
    seal,
    write_model,
)
from wagonwatch.core.errors import UserError
from wagonwatch.core.spelling import category_key

FORMAT_1 = Path(__file__).with_name("format-1")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_format_1_folder_scores_as_it_did_when_written(tmp_path):
    recorded = pl.read_csv(FORMAT_1 / "scores.csv")
    out = tmp_path / "scores.csv"
    times = (f"--at={time}" for time in recorded["as_of"].unique())
    run("score", FORMAT_1 / "data", "--model", FORMAT_1 / "model", "--out", out, *times)
    assert_frame_equal(pl.read_csv(out), recorded, rel_tol=1e-9, abs_tol=1e-12)
    files = read_files(FORMAT_1 / "model")
    model = load_model(FORMAT_1 / "model")
    assert open_trial(files, model).risk(open_background(files, model)).std() > 0


def test_two_spellings_in_a_format_1_model_score_as_the_commoner_and_the_user_is_told(capsys):
    files = read_files(FORMAT_1 / "model")
    model = open_model(seal(files | {"card.json": files["card.json"].replace(b'"Res"', b'"ZACNS"')}), "old")
    assert "learnt 'ZACNS' and 'Zacns' as two values of wagon_type" in capsys.readouterr().err
    row = model.coding.typical[None].copy()
    row[0, model.fleet.feature_names.index("wagon_type")] = category_key("ZACNS")
    assert model.coding.encode(row)[0, list(model.card.inputs).index("wagon_type")] == 1


def test_every_file_is_text_and_none_a_pickle(planted_folder):
    for name, content in contents(planted_folder).items():
        assert Path(name).suffix in (".json", ".toml", ".txt")
        assert content.decode().replace("\n", "").isprintable()


def test_the_background_stands_for_the_fleet(planted_files, planted_model):
    background = open_background(planted_files, planted_model)
    assert background.shape == (200, 4)
    assert planted_model.risk(background).mean() == pytest.approx(planted_model.card.fleet_risk, rel=0.01)


def test_a_model_replaces_a_model_whole(tmp_path, planted_files):
    write_model(seal(planted_files | {"older.txt": b"1"}), tmp_path / "a" / "model")
    write_model(planted_files, tmp_path / "a" / "model")
    assert contents(tmp_path / "a" / "model") == planted_files
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["model"]


def test_a_write_that_fails_leaves_the_old_model(tmp_path, planted_files, monkeypatch):
    def full_disk(_descriptor):
        raise OSError("No space left on device")

    write_model(planted_files, tmp_path / "model")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_model(seal(planted_files | {"newer.txt": b"1"}), tmp_path / "model")
    assert contents(tmp_path / "model") == planted_files
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_folder_with_other_files_is_never_replaced(tmp_path, planted_data, planted_files):
    before = contents(planted_data)
    assert "would be lost" in run("train", planted_data, "--out", planted_data, fails=True)
    assert contents(planted_data) == before
    write_model(planted_files, tmp_path / "model")
    (tmp_path / "model" / "notes.md").write_text("Approved")
    with pytest.raises(UserError, match=r"notes\.md"):
        write_model(planted_files, tmp_path / "model")


def test_the_working_directory_is_not_pulled_from_under_the_shell(tmp_path, planted_files, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="Choose a folder inside it"):
        write_model(planted_files, Path())


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("fleet.toml", b"# edited", "fleet.toml changed after training"),
        ("lightgbm.txt", None, "is damaged"),
        ("manifest.json", b"[]", "is damaged"),
        ("manifest.json", None, "is not a model folder"),
        ("manifest.json", json.dumps({"format": 3, "files": {}}).encode(), "Upgrade Wagonwatch"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, planted_files, name, content, says):
    write_model(
        {key: text for key, text in (planted_files | {name: content}).items() if text}, tmp_path / "m"
    )
    with pytest.raises(UserError, match=says):
        load_model(tmp_path / "m")
