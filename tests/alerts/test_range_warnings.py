"""The one rule by which alerts, explanations and what-ifs call a value unlike those of training."""

import numpy as np
import pytest

from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.model.card import InputProfile
from wagonwatch.core.model.coding import Coding
from wagonwatch.core.spelling import category_key

FLEET = """
[features]
age = { type = "age" }
month = { type = "month" }
heat = { type = "last", reading = "heat" }
depot = { type = "attribute", attribute = "depot", categorical = true }
"""
INPUTS = {
    "age": InputProfile(missing_share=0, low=100, median=500, high=900),
    "month": InputProfile(missing_share=0, low=3, median=5, high=8),
    "heat": InputProfile(missing_share=0.5, low=10, median=30, high=60),
    "depot": InputProfile(missing_share=0.1, categories=["North"], commonest="North"),
}
USUAL = {"age": 500, "month": 5, "heat": 30, "depot": category_key("North")}


@pytest.mark.parametrize(
    ("name", "value", "issue"),
    [
        ("heat", 60, None),
        ("heat", 61, "out_of_range"),
        ("heat", 9, "out_of_range"),
        ("heat", np.nan, None),
        ("age", np.nan, "missing"),
        ("age", 901, None),
        ("age", 99, "out_of_range"),
        ("month", 1, None),
        ("month", 12, None),
        ("depot", category_key("East"), "unseen_category"),
        ("depot", np.nan, None),
    ],
)
def test_time_passing_is_no_issue_but_other_novelties_are(name, value, issue):
    row = np.array(list((USUAL | {name: value}).values()), float)
    found = Coding(parse_fleet(FLEET), INPUTS).unlike_training(row)
    assert found == ({list(USUAL).index(name): issue} if issue else {})
