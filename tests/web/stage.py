"""Starting servers, and the things that the tests feed them."""

import json
import re
import time
from contextlib import contextmanager

import httpx
import polars as pl
from kafka import TopicPartition
from redis import Redis

from wagonwatch.adapters.kafka.admin import consumer
from wagonwatch.adapters.model_folder import FLEET, read_files, seal, write_model
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.core.model.card import CARD
from wagonwatch.local.services import PARTITIONS

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = [
    f"a/b {MARKUP}",
    '=HYPERLINK("x","y")',
    "..",
    "50% #1?a=b&c+d",
    "</script><b>%{x}é/../\"'",
]
OPERATOR = "operator-secret-0123456789"
VIEWER = "viewer-secret-0123456789"
TOKENS = f"day shift:operator:{OPERATOR}, wall screen:viewer:{VIEWER}"
TRAINED_UNTIL = "2025-10-20T00:00:00Z"


def altered_model(source, folder, reword=str, **card):
    files = read_files(source)
    files[FLEET] = reword(files[FLEET].decode()).encode()
    files[CARD] = json.dumps(json.loads(files[CARD]) | card).encode()
    write_model(seal(files), folder)
    return folder


@contextmanager
def serve(site, *arguments, env=None):
    child = site.start("serve", "--port", 0, *arguments, env=env)
    child.wait_until(lambda: re.search(r"^http://\S+\n", child.log.read_text(), re.M))
    with httpx.Client(
        base_url=re.search(r"^http://\S+", child.log.read_text(), re.M)[0], timeout=120, trust_env=False
    ) as api:
        yield api
    assert "Traceback" not in child.log.read_text(), child.log.read_text()


def eventually(look, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.2)
    return found


def as_judged(site, api, exported):
    """An export, with the risk of the wagon's own page wherever a bad input was set aside."""
    keys = Keys(site.settings.prefix)
    with Redis.from_url(site.settings.redis.get_secret_value()) as client:
        scores = [
            json.loads(body) for n in range(PARTITIONS) for body in client.hvals(keys.partition(n).scores)
        ]
    judged = {}
    # Thousands of new wagons may be alike, and one of each sort is enough to ask about.
    by_features = {}
    for score in (score for score in scores if score["data_quality"]):
        features = json.dumps(score["features"])
        if features not in by_features:
            wagon = api.get("/api/wagon", params={"id": score["wagon_id"]}).json()
            by_features[features] = wagon["assessment"]["risk"]
        judged[score["wagon_id"]] = by_features[features]
    risks = [judged.get(wagon_id, risk) for wagon_id, risk in exported["wagon_id", "risk"].iter_rows()]
    return exported.with_columns(risk=pl.Series(risks))


def troubles(api):
    return {trouble["kind"] for trouble in api.get("/api/health").json()["troubles"]}


def published(settings, wanted):
    """The first message on the alerts topic that is `wanted`."""
    with consumer(settings, auto_offset_reset="earliest") as client:
        client.assign([TopicPartition(settings.names.alerts, number) for number in range(4)])

        def look():
            messages = (json.loads(r.value) for records in client.poll(500).values() for r in records)
            return next(filter(wanted, messages), None)

        return eventually(look)
