"""The JSON template against plain serialising."""

from datetime import UTC, datetime

import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from wagonwatch.core.score_messages.json_template import PLACEHOLDER, JsonTemplate
from wagonwatch.core.times import to_iso, to_micros

TEMPLATE = JsonTemplate(
    {
        "a,": PLACEHOLDER,
        "b": {"x": PLACEHOLDER, '"': PLACEHOLDER, "y": PLACEHOLDER},
        "c": PLACEHOLDER,
        "d": PLACEHOLDER,
    },
    [0, 1, 0, 1, 2, 3],
)
TEXT = st.text('",\\{}[]:\0\n é', max_size=6) | st.text(max_size=6)
TIME = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)).map(to_micros)
ROW = st.tuples(
    TEXT, st.floats(), TEXT | st.none(), st.floats(), TIME, st.dictionaries(TEXT, TEXT, max_size=2)
)


@given(st.lists(ROW, max_size=4))
def test_each_row_is_what_serialising_it_gives(rows):
    columns = [
        [text for row in rows for text in (row[0], row[2])],
        np.array([number for row in rows for number in (row[1], row[3])], float),
        np.array([row[4] for row in rows], np.int64).astype("datetime64[us]"),
        [row[5] for row in rows],
    ]
    assert list(map(bytes, TEMPLATE.fill(len(rows), columns))) == [
        orjson.dumps({"a,": a, "b": {"x": x, '"': q, "y": y}, "c": to_iso(c), "d": d})
        for a, x, q, y, c, d in rows
    ]
