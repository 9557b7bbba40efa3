"""The tutorial's own commands, run as one shell script."""

import csv
import os
import re
import sys
from pathlib import Path

from wagonwatch.local.processes import Child

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_it_leads_from_an_export_to_an_acknowledged_alert(tmp_path, monkeypatch):
    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    log = tmp_path / "tutorial.log"

    with Child("The tutorial", ["bash", "-eu", "-o", "pipefail", "-c", "".join(blocks)], log) as shell:
        shell.finish()

    printed = log.read_text(encoding="utf-8")
    assert re.search(r"RAISED .* wagon \d{12} .*\n +held by .*\n +why .* points$", printed, re.M)
    (wagon,) = re.findall(r"^Acknowledged alert \w+ of wagon (\d{12})\.$", printed, re.M)
    assert re.findall(r"^(\d{12}) +\S+% +\w+ +acknowledged ", printed, re.M) == [wagon]
    with Path("scores.csv").open(encoding="utf-8", newline="") as scores:
        (score,) = [row for row in csv.DictReader(scores) if row["wagon_id"] == wagon]
    assert score["as_of"] == "2026-01-01T08:00:00Z"
    assert float(score["km_since_wagon_work"]) == 0
