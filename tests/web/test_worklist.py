import asyncio
import csv
import io
import json

import httpx
import pytest

from tests.web.stage import HOSTILE, MARKUP, published


def worklist(dashboard, **choice):
    return dashboard.api.get("/api/alerts", params={"limit": 1000} | choice).raise_for_status().json()


def exported(dashboard, **choice):
    body = dashboard.api.get("/api/alerts.csv", params=choice).raise_for_status().content
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))


def act(dashboard, verb, alert, **fields):
    return dashboard.api.post(f"/api/alerts/{verb}", json={"wagon_id": alert["wagon_id"], **fields})


def test_it_holds_what_the_command_line_lists(dashboard):
    lines = dashboard.site.run("alerts", "list", "--json", "--limit", 1000).stdout.splitlines()
    alerts = [json.loads(line)["data"] for line in lines]
    listed = {alert["wagon_id"]: alert for alert in alerts}
    found = worklist(dashboard)
    assert found["total"] == len(listed) > 15
    assert [item["risk"] for item in found["items"]] == [data["risk"] for data in listed.values()]
    assert all(listed[item["wagon_id"]].items() <= item.items() for item in found["items"])


def test_filters_and_slots_choose_from_the_whole_list(dashboard):
    everything = worklist(dashboard, order="avoidable_cost")["items"]
    for item in everything:
        if item["actions"]:
            work = item["actions"][0]
            assert item["avoidable_cost"] == pytest.approx(
                (item["risk"] - work["risk"]) * 4500 - work["cost"]
            )
    depots = ["Woippy", "Somain", "Sibelin"]
    choice = {"order": "avoidable_cost", "attribute": [f"depot:{name}" for name in depots], "slots": 3}
    found = worklist(dashboard, **choice)
    wanted = [item for item in everything if item["attributes"]["depot"] in depots]
    assert [item["wagon_id"] for item in found["items"]] == [item["wagon_id"] for item in wanted]
    planned = [item for item in wanted if item["status"] != "shelved"][:3]
    ids = [item["wagon_id"] for item in planned]
    assert [item["wagon_id"] for item in found["items"] if item["planned"]] == ids
    assert found["plan"]["avoidable_cost"] == pytest.approx(sum(item["avoidable_cost"] for item in planned))
    assert [row["alert_id"] for row in exported(dashboard, **choice)] == [
        item["alert_id"] for item in planned
    ]


@pytest.mark.parametrize(("typed", "wagon_id"), [("hyper link", HOSTILE[1]), ("50%#1?A", HOSTILE[3])])
def test_search_ignores_case_and_punctuation(dashboard, typed, wagon_id):
    assert [item["wagon_id"] for item in worklist(dashboard, q=typed)["items"]] == [wagon_id]


def test_no_cell_of_the_export_is_a_formula(dashboard):
    alert = dashboard.take_alert()
    act(dashboard, "acknowledge", alert, note='@SUM(1,"2")\nsecond line').raise_for_status()
    rows = {row["wagon_id"]: row for row in exported(dashboard)}
    assert len(rows) == worklist(dashboard)["total"]
    assert {HOSTILE[0], "'" + HOSTILE[1], *HOSTILE[2:]} <= rows.keys()
    assert rows[HOSTILE[0]]["depot"] == f"'={MARKUP}"
    assert rows[alert["wagon_id"]]["last_note"] == '\'@SUM(1,"2")\nsecond line'
    assert exported(dashboard, q="no such wagon") == []


def test_an_alert_is_shelved_and_closed_and_its_finding_counted(dashboard):
    alert = dashboard.take_alert()
    assert act(dashboard, "shelve", alert, until="2020-01-01T00:00:00Z").status_code == 422
    assert (
        act(dashboard, "shelve", alert, until="2026-01-08T00:00:00Z", alert_id="another").status_code == 409
    )
    assert act(dashboard, "shelve", alert, until="2026-01-08T00:00:00Z").json()["applied"]
    assert alert["wagon_id"] in [item["wagon_id"] for item in worklist(dashboard, status="shelved")["items"]]

    for _ in range(2):
        assert act(dashboard, "close", alert, finding="Flat  wheel", action_id="once").status_code == 200
    assert act(dashboard, "close", alert, finding="again").status_code == 409
    assert not worklist(dashboard, q=alert["wagon_id"])["items"]
    closing = published(dashboard.site.settings, lambda message: message["data"]["finding"] == "Flat  wheel")[
        "data"
    ]
    top = max(closing["reasons"], key=lambda reason: reason["contribution"])["feature"]
    found = dashboard.api.get("/api/model/findings").json()
    assert [r["findings"].get("Flat wheel") for r in found["by_top_reason"] if r["feature"] == top] == [1]
    assert found["endings"]["closed"] >= 1
    past = dashboard.api.get(f"/api/wagons/{alert['wagon_id']}").json()["past_alert"]
    assert [entry["step"] for entry in past["history"]][-2:] == ["shelved", "resolved"]


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"attribute": "depo:Lyon"}, "Did you mean depot?"),
        ({"cursor": "x"}, "cursor:"),
        ({"limit": 0}, "limit:"),
    ],
)
def test_a_mistaken_query_is_told_why(dashboard, choice, cause):
    answer = dashboard.api.get("/api/alerts", params=choice)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_a_crowd_of_requests_waits_its_turn(dashboard):
    async def crowd():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(
            base_url=dashboard.api.base_url, limits=limits, timeout=120, trust_env=False
        ) as api:
            return await asyncio.gather(*map(api.get, ["/api/wagons?limit=1", "/api/health"] * 60))

    answers = asyncio.run(crowd())
    assert {answer.status_code for answer in answers} == {200}
    assert all(answer.json()["wagons"] for answer in answers[1::2])
