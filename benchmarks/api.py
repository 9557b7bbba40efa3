"""Every endpoint of the HTTP API, on a small and a large fleet.

    python benchmarks/api.py [--small 25000] [--large 250000] [--rounds 15] [--broker apache]

A simulated fleet of 2,500 wagons is backfilled, and its records are copied under new ids up to each size, so
that both fleets have equally long histories and the same share of alerts. A real worker then scores them and
raises the alerts. Each size has its own Redis, worker and server, and requests go to them in turn over
loopback. Alerts change in every round. There is a dead letter for every 25 wagons, and each round retries and
dismisses 100 others.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx
from bad_messages import send_bad_messages
from redis import Redis

from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.records import field_names
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.state.layout import Layout
from wagonwatch.local.processes import Child
from wagonwatch.local.redis_server import RedisServer
from wagonwatch.local.services import BROKERS, PARTITIONS, Broker, environment, prepare

WAGONWATCH = [sys.executable, "-m", "wagonwatch"]
SEED_WAGONS = 2500
SETTLED_LETTERS = 100
FRENCH = {"Accept-Language": "fr"}
# They read nothing of the fleet, and need a server with tokens.
UNTIMED = {"POST /api/session", "DELETE /api/session"}
FIRST_COUNT = "GET /api/fleet, the first after a server's start"
WHOLE_EXPORT = "GET /api/alerts.csv, all alerts, per 1,000 rows"


def run(*arguments: object, settings: Settings | None = None) -> None:
    env = os.environ | (environment(settings) if settings else {})
    subprocess.run([*WAGONWATCH, *map(str, arguments)], env=env, check=True, stdout=sys.stderr)


def multiply(settings: Settings, layout: Layout, wagons: int) -> None:
    own = [Keys(settings.prefix).partition(number) for number in range(PARTITIONS)]
    with Redis.from_url(settings.redis.get_secret_value()) as client:
        records = {
            wagon_id: client.hmget(keys.records, field_names(layout, [wagon_id]))
            for keys in own
            for wagon_id in map(bytes.decode, client.lrange(keys.wagons, 0, -1))
        }
        words = {key: word for keys in own for key, word in client.hgetall(keys.categories).items()}
        for keys in own:
            client.hset(keys.categories, mapping=words)
        for copy in range(1, wagons // len(records)):
            writes = client.pipeline(transaction=False)
            for wagon_id, record in records.items():
                keys = own[partition_of(name := f"{wagon_id}-{copy}", PARTITIONS)]
                writes.hset(keys.records, mapping=dict(zip(field_names(layout, [name]), record, strict=True)))
                writes.rpush(keys.wagons, name)
            writes.execute()


def start(stack: ExitStack, broker: Broker, folder: Path, wagons: int) -> tuple[httpx.Client, Settings]:
    settings = prepare(broker, stack.enter_context(RedisServer()), f"fleet-{wagons}")

    def launch(*arguments: object) -> Child:
        command, log = [*WAGONWATCH, *map(str, arguments)], folder / f"{arguments[0]}-{wagons}.log"
        child = Child(str(arguments[0]), command, log, environment(settings))
        stack.callback(child.kill)
        return child

    run("backfill", folder / "data", "--model", folder / "model", settings=settings)
    multiply(settings, load_model(folder / "model").fleet.layout, wagons)
    launch("run", "--model", folder / "model", "--clock", "events", "--session-seconds", 60)
    send_bad_messages(settings, settings.names.telemetry, wagons // 25)
    run("status", "--wait", "--timeout", 1200, settings=settings)
    server = launch("serve", "--port", 0)
    server.wait_until(lambda: re.search(r"^http://\S+\n", server.log.read_text(), re.M))
    url = re.findall(r"^http://\S+", server.log.read_text(), re.M)[0]
    return stack.enter_context(httpx.Client(base_url=url, timeout=300, trust_env=False)), settings


def requests(api: httpx.Client) -> dict[str, Callable[[], object]]:
    """One round. It acts on an alert that no earlier round has touched."""
    first = api.get("/api/alerts?status=open&limit=1").json()
    wagon_id = first["items"][0]["wagon_id"]
    deep = {name: api.get(f"/api/{name}?limit=1000").json()["next"] or "" for name in ("alerts", "wagons")}
    trial = {"work_orders": ["bearing"], "values": {"shocks_7d": 3}, "curve": "km_since_wheelset_work"}

    def get(path: str) -> tuple[str, Callable[[], object]]:
        filled = path.format(id=wagon_id, part=wagon_id[6:11], **deep)
        return f"GET /api/{re.sub('{(alerts|wagons)}', '…', path)}", lambda: api.get(
            f"/api/{filled}"
        ).raise_for_status()

    def post(path: str, **fields: object) -> tuple[str, Callable[[], object]]:
        body = {"wagon_id": wagon_id, **fields}
        return f"POST /api/{path}", lambda: api.post(f"/api/{path}", json=body).raise_for_status()

    def resume() -> None:
        with api.stream("GET", "/api/events", params={"after": first["last_event_id"]}) as events:
            next(line for line in events.iter_lines() if line == "event: alert")

    paths = [
        "alerts",
        "alerts?cursor={alerts}",
        "alerts?order=avoidable_cost&slots=20",
        "alerts?attribute=depot:Woippy&attribute=wagon_type:Sgnss&status=open&limit=10",
        "alerts?part=bearing&trigger=model&severity=critical&limit=10",
        "alerts?latest=true&order=risk",
        "alerts?q={part}&limit=5",
        "alerts.csv?slots=100",
        "alerts.csv?slots=100&language=fr",
        "find?q={part}",
        "wagons",
        "wagons?cursor={wagons}",
        "wagons?q={part}&limit=5",
        "wagons/{id}",
        "wagon?id={id}",
        "wagon/history?id={id}",
        "wagon/readings?id={id}",
        "figures/wagon?id={id}",
        "figures/wagon/history?id={id}",
        "figures/wagon/readings?id={id}",
        "fleet?fresh=true",
        "fleet",
        "fleet?cohort=depot:Woippy",
        "figures/fleet",
        "model",
        "model/drift",
        "model/outcomes?fresh=true",
        "model/findings",
        "figures/model",
        "dead-letters",
        "health",
        "session",
    ]
    return dict(
        [
            post("alerts/acknowledge"),
            *map(get, paths),
            ("GET /api/alerts, in French", lambda: api.get("/api/alerts", headers=FRENCH).raise_for_status()),
            post("what-if", **trial),
            post("figures/what-if", **trial),
            post("alerts/shelve", until="2026-02-01T00:00:00Z"),
            post("alerts/close", finding="worn"),
            post("alerts/reopen"),
            ("GET /api/events, to the first missed event", resume),
        ]
    )


def time_settling(api: httpx.Client, settings: Settings) -> dict[str, float]:
    """The letters that a retry sends fail again, and those are then dismissed."""
    topic = settings.names.maintenance
    send_bad_messages(settings, topic, SETTLED_LETTERS)
    times = {}
    for action in ("retry", "dismiss"):
        while True:
            listed = api.get("/api/dead-letters").json()
            own = [cause for cause in listed["causes"] if cause["origin"] == topic]
            if own and own[0]["letters"] == SETTLED_LETTERS:
                break
            time.sleep(0.05)
        path = f"/api/dead-letters/{action}"
        body = {"cause": own[0]["id"], "ends": listed["ends"]}
        times[f"POST {path}"] = timed(
            lambda path=path, body=body: api.post(path, json=body).raise_for_status()
        )
    return times


def check_all_timed(api: httpx.Client, names: list[str]) -> None:
    paths = api.get("/openapi.json").raise_for_status().json()["paths"]
    offered = {
        f"{method.upper()} {path}".replace("{wagon_id}", "{id}") for path in paths for method in paths[path]
    }
    if missing := offered - {re.split("[?,]", name)[0] for name in names} - UNTIMED:
        sys.exit(f"These endpoints are not timed: {', '.join(sorted(missing))}.")


def timed(ask: Callable[[], object]) -> float:
    started = time.perf_counter()
    ask()
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in (("--small", 25_000), ("--large", 250_000), ("--rounds", 15)):
        parser.add_argument(name, type=int, default=default)
    # The embedded broker holds each empty fetch for its whole wait, which would decide actions' times.
    parser.add_argument("--broker", choices=BROKERS, default="apache")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run("simulate", folder / "data", "--wagons", SEED_WAGONS, "--days", 300, "--seed", 1)
        description = folder / "data" / "fleet.toml"
        description.write_text(description.read_text("utf-8").replace('"evn"', '"text"'), "utf-8")
        run("train", folder / "data", "--out", folder / "model", "--quick", "--until", "2025-10-15")
        broker = stack.enter_context(BROKERS[given.broker]())
        sites = [start(stack, broker, folder, wagons) for wagons in (given.small, given.large)]
        apis = [api for api, _settings in sites]
        sizes = [api.get("/api/health").json() for api in apis]
        times: defaultdict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        for number in range(given.rounds + 1):
            rounds = [requests(api) for api in apis]
            for name in rounds[0]:
                for side, asks in enumerate(rounds):
                    times[name][side].append(timed(asks[name]))
            for side, site in enumerate(sites):
                for name, spent in time_settling(*site).items():
                    times[name][side].append(spent)
            for side, api in enumerate(apis if number < 4 else []):
                spent = timed(lambda api=api: api.get("/api/alerts.csv").raise_for_status())
                times[WHOLE_EXPORT][side].append(1000 * spent / sizes[side]["open_alerts"])
        check_all_timed(apis[0], list(times))
    headings = [f"{size['wagons']:,} wagons, {size['open_alerts']:,} alerts (ms)" for size in sizes]
    print(f"| Request | {' | '.join(headings)} | Ratio |\n| --- | ---: | ---: | ---: |")
    # The first round warms up.
    rows = {name: [statistics.median(side[1:]) for side in sides] for name, sides in times.items()}
    # This one reads every wagon's attributes, which the server then keeps.
    rows[FIRST_COUNT] = [side[0] for side in times["GET /api/fleet?fresh=true"]]
    for name, (small, large) in rows.items():
        print(f"| `{name}` | {small:.1f} | {large:.1f} | {large / small:.2f} |")


if __name__ == "__main__":
    main()
