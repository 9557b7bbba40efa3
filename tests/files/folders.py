"""Data folders for tests."""

import pytest

from wagonwatch.adapters.files import read_history
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.errors import UserError

FEATURES = """
[features.age]
type = "age"
attribute = "built"
[features.tare]
type = "attribute"
attribute = "tare_t"
[features.temp]
type = "last"
reading = "temp_c"
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(folder, files=None, toml=""):
    write(folder, files or {})
    return read_history(folder, parse_fleet(toml + FEATURES))


def refusal(folder, files=None, toml=""):
    with pytest.raises(UserError) as error:
        read(folder, files, toml)
    return str(error.value)


def telemetry(times=None, temps=None, separator=";"):
    times = times or ["2024-01-01"] * len(temps)
    rows = [("W1", time, temp) for time, temp in zip(times, temps or ["1"] * len(times), strict=True)]
    lines = [separator.join(row) for row in [("wagon_id", "time", "temp_c"), *rows]]
    return {"telemetry.csv": "\n".join(lines) + "\n"}
