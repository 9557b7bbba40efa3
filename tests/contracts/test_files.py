import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from wagonwatch.adapters.redis.keys import Keys
from wagonwatch_schemas.contracts import documents
from wagonwatch_schemas.names import Names

FOLDER = Path(__file__).parents[2] / "schemas" / "contracts"


def test_the_committed_files_are_current():
    committed = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.json")}
    assert committed == documents(), "Run: python -m wagonwatch_schemas.contracts schemas/contracts"


@pytest.mark.parametrize("name", [name for name in documents() if name.endswith(".schema.json")])
def test_each_schema_is_sound_and_refuses_an_empty_message(name):
    schema = json.loads((FOLDER / name).read_text())
    Draft7Validator.check_schema(schema)
    assert not Draft7Validator(schema).is_valid({})


def test_asyncapi_has_every_topic_in_its_direction():
    document, names = json.loads((FOLDER / "asyncapi.json").read_text()), Names("p")
    found = {}
    for operation in document["operations"].values():
        channel = document["channels"][operation["channel"]["$ref"].rpartition("/")[2]]
        found[channel["address"].format(prefix="p")] = operation["action"]
    sent = dict.fromkeys([*names.outputs, names.alert_stream], "send")
    assert found == dict.fromkeys(names.inputs, "receive") | sent


def test_the_manual_names_every_redis_key():
    keys, manual = (
        Keys("wagonwatch"),
        (FOLDER.parents[1] / "docs" / "messages.md").read_text(encoding="utf-8"),
    )
    shared = [getattr(keys, name) for name, member in vars(Keys).items() if isinstance(member, property)]
    every = [*shared, keys.model(""), *vars(keys.partition("N")).values()]
    assert [key for key in every if f"`{key.removeprefix('wagonwatch:')}" not in manual] == []
