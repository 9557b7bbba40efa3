"""The formula language: its values, its messages, and that no text makes it crash or run code."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.formula import Formula

COLUMNS = {"a": np.array([2.0]), "b": np.array([-3.0]), "zero": np.array([0.0]), "gap": np.array([math.nan])}


@pytest.mark.parametrize(
    ("text", "sort", "value"),
    [
        ("a - b * 2 / (a + 1)", "number", 4),
        ("max(a, b, 1) + min(a, -b) + abs(b)", "number", 7),
        ("max(a, gap)", "number", None),
        ("1 / (a / zero)", "number", None),
        ("b < zero <= a", "condition", 1),
        ("a > 1 or gap > 1", "condition", 1),
        ("a < 1 and gap > 1", "condition", 0),
        ("not gap > 1", "condition", None),
        ("gap != 1", "condition", None),
    ],
)
def test_values(text, sort, value):
    [found] = Formula(text, sort)(COLUMNS)
    assert (None if math.isnan(found) else found) == value


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age ** 2", "is not a number that a formula can work out"),
        ("age > 2", "is not a number"),
        ("__import__('os')", "is not a number"),
        ("age.real", "is not a number"),
        ("age -", "cannot be read"),
        ("1 + 2", "names no feature"),
        ("aeg", "x reads aeg, which is not a feature. Did you mean age"),
        ("depot + 1", "a category and not a number"),
        ("y + 1", "go round in a circle"),
        ("-" * 900 + "age", "nested more than 50 deep"),
        ("age + " * 200 + "1", "longer than 1000"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(UserError, match=message):
        parse_fleet(f"""[features]
            age = {{ type = "age" }}
            depot = {{ type = "attribute", attribute = "depot", categorical = true }}
            x = {{ type = "formula", formula = "{formula}" }}
            y = {{ type = "formula", formula = "x" }}""")


TOKENS = [
    *COLUMNS,
    *"+-*/()<>,.[]=@'\\\n\0 ",
    "min(",
    "max(",
    "abs(",
    " and ",
    " or ",
    "not ",
    "1e999",
    "9" * 400,
    "2",
    "1j",
]


@settings(max_examples=3000)
@given(
    st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=9),
    st.sampled_from(["number", "condition"]),
)
def test_any_text_is_refused_or_gives_a_column(tokens, sort):
    try:
        formula = Formula("".join(tokens), sort)
    except ValueError:
        return
    [value] = formula(dict.fromkeys(formula.names, COLUMNS["a"]) | COLUMNS)
    assert math.isnan(value) or abs(value) <= 1e30


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "zero", "1.5"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "{} - {}", "{} * -{}", "{} / {}", "min({}, {})", "max(abs({}), {})"]),
        inner,
        inner,
    ),
    max_leaves=10,
)


@settings(max_examples=300)
@given(EXPRESSIONS)
def test_arithmetic_equals_pythons(text):
    try:
        expected = eval(f"{text} + a", {name: float(column[0]) for name, column in COLUMNS.items()})
    except ZeroDivisionError:
        expected = math.nan
    np.testing.assert_array_equal(Formula(f"{text} + a")(COLUMNS), [expected])
