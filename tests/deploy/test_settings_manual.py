import re

import click

from tests.deploy.tools import ROOT
from wagonwatch.adapters.settings import SECRETS, Settings
from wagonwatch.cli import main

MANUAL = (ROOT / "docs" / "cli.md").read_text()


def options(command):
    yield from (each for each in command.params if isinstance(each, click.Option))
    for child in getattr(command, "commands", {}).values():
        yield from options(child)


def test_it_names_every_variable_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "worker").rglob("*.py"))
    known = set(re.findall(r"WAGONWATCH_[A-Z_]+", source))
    known |= {option.envvar for option in options(main) if option.envvar}
    known |= {f"WAGONWATCH_{name.upper()}" for name in Settings.model_fields}
    named = set(re.findall(r"WAGONWATCH_[A-Z_]+", MANUAL))
    assert not known - named
    assert not {name.removesuffix("_FILE") for name in named - known} - known
    assert {f"WAGONWATCH_{name.upper()}_FILE" for name in SECRETS} <= named


def test_it_gives_every_option_of_run_with_its_default():
    for option in options(main.commands["run"]):
        row = re.search(rf"^\|.*`{option.opts[0]}`.*", MANUAL, re.M)
        assert row, option.opts[0]
        if isinstance(option.default, str | int | float):
            assert f"| `{str(option.default).removesuffix('.0')}` |" in row[0]
