"""A backfill changes no alert by itself, is not lost unnoticed, and is refused only for a real loss."""

from datetime import datetime, timedelta

from tests.faults.plain import ago, alerts, dead_letters, export, feature, post, report
from tests.faults.test_losses import BACKFILL, assert_stops
from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import write_model


def test_a_redis_from_before_a_backfill_stops_the_workers_and_resolves_nothing(cluster):
    post(cluster, [report(f"W{i}", ago(hours=9), level=0) for i in range(15)])
    worker = cluster.worker()
    cluster.drain()
    cluster.redis.client.save()
    snapshot = (cluster.redis.folder / "dump.rdb").read_bytes()
    data = export(cluster.folder / "data", [report(f"W{i}", ago(hours=1), level=1) for i in range(15)])
    cluster.run("backfill", data, "--model", cluster.model)
    assert cluster.drain()["open_alerts"] == 15
    raised = alerts(cluster)

    cluster.redis.restore(snapshot)
    assert_stops(worker, "lost the last backfill", BACKFILL)
    assert_stops(cluster.worker(), "lost the last backfill", BACKFILL)
    assert "from an export" in cluster.run("recover", "rebuild", "--model", cluster.model, fails=True)
    cluster.run("backfill", data, "--model", cluster.model)
    cluster.worker()
    assert cluster.drain()["open_alerts"] == 15
    assert alerts(cluster) == raised


def test_an_action_that_changed_nothing_is_not_applied_after_a_rebuild(cluster):
    events = [report("W1", ago(hours=2), level=1), report("W1", ago(hours=1), level=2)]
    post(cluster, events[:1])
    cluster.worker()
    cluster.drain()
    for action_id in ("first", "second"):
        cluster.start("alerts", "ack", "W1", "--by", "north", "--action-id", action_id).finish()
    cluster.drain()
    post(cluster, events[1:])
    cluster.drain()
    escalated = alerts(cluster)
    assert [message["status"] for message in escalated["W1"]] == ["open", "acknowledged", "open"]

    data = export(cluster.folder / "data", events)
    cluster.run("backfill", data, "--model", cluster.model)
    assert cluster.drain()["dead_letters"] == 0
    assert alerts(cluster) == escalated

    # With Redis emptied, nothing says whether the second was ever read.
    cluster.stop_workers()
    cluster.redis.client.flushall()
    cluster.run("backfill", data, "--model", cluster.model)
    cluster.worker()
    cluster.drain()
    assert alerts(cluster) == escalated
    (letter,) = dead_letters(cluster)
    assert letter["category"] == "stale_action"
    assert "second" in letter["text"]


def test_a_backfill_is_refused_only_for_wagons_whose_events_kafka_lacks(cluster):
    exported = [
        report(wagon_id, ago(hours=30), weight=1) for wagon_id in ("old", "sent-too", "exported-only")
    ]
    live = [report("new", ago(hours=hours), weight=2) for hours in (2, 1)]
    cluster.run("backfill", export(cluster.folder / "first", exported), "--model", cluster.model)
    post(cluster, [exported[1], *live])
    cluster.worker()
    cluster.drain()

    # A further feature, so that no record can be kept.
    write_model(
        model_files(FLEET_TOML + 'peak = { type = "max", reading = "peak", days = 7 }\n'), cluster.model
    )
    options = ("--model", cluster.model, "--until", ago(hours=20).isoformat())
    refusal = cluster.run("backfill", export(cluster.folder / "part", exported[:1]), *options, fails=True)
    assert "1 live wagons, such as exported-only" in refusal
    cluster.run("backfill", export(cluster.folder / "enough", exported[::2]), *options)
    cluster.drain()
    assert feature(cluster, "weight") == {"old": 1, "sent-too": 1, "exported-only": 1, "new": 4}


def test_an_incomplete_export_is_refused_for_just_the_wagons_that_would_lose_events(cluster):
    start = ago(days=9)

    def hourly(wagon_id, count, first=0):
        return [report(wagon_id, start + timedelta(hours=first + i), weight=1) for i in range(count)]

    def work(wagon_id, kind):
        return {"wagon_id": wagon_id, "time": start.isoformat(), "kind": kind}

    wagon_ids = ["whole", "hole", "old-hole", "no-defect", "swapped", "cancelled", "in-kafka", "restated"]
    history = [event for wagon_id in wagon_ids for event in hourly(wagon_id, 60)]
    history += [work("no-defect", "inspection"), work("no-defect", "defect"), work("whole", "defect")]
    (mistake,) = hourly("cancelled", 1, first=100)
    mistake["event_id"] = "mistake"
    post(cluster, [*history, mistake, mistake | {"cancelled": True, "recorded_at": ago().isoformat()}])
    # The first events of each wagon are then only a count in its record.
    cluster.worker("--remember", 20)
    assert cluster.drain()["dead_letters"] == 0
    cluster.expire(cluster.names.telemetry, cluster.names.maintenance)
    later = [*hourly("in-kafka", 50, first=100), work("no-defect", "inspection")]
    post(cluster, later, lambda number, _: {"partition": number % 4})
    cluster.drain()
    before = feature(cluster, "weight")

    # Other values at the same time are the export's word on those events.
    complete = [
        event | {"readings": {"weight": 2}} if event["wagon_id"] == "restated" else event for event in history
    ]
    complete.append(report("newest", ago(hours=1), weight=1))
    missing = [
        *hourly("hole", 1, 55),
        *hourly("old-hole", 1, 3),
        *hourly("swapped", 1, 59),
        work("no-defect", "defect"),
    ]
    incomplete = [event for event in complete if event not in missing] + hourly("swapped", 3, 80)
    model = ("--model", cluster.model)
    refusal = cluster.run("backfill", export(cluster.folder / "incomplete", incomplete), *model, fails=True)
    assert "4 live wagons, such as hole, no-defect, old-hole, swapped, have" in " ".join(refusal.split())
    cluster.drain()
    assert feature(cluster, "weight") == before

    cluster.run("backfill", export(cluster.folder / "complete", complete), *model)
    cluster.drain()
    assert feature(cluster, "weight") == before | {"restated": 120, "newest": 1}
    cluster.run("backfill", cluster.folder / "incomplete", *model, "--accept-loss")
    cluster.drain()
    assert feature(cluster, "weight")["hole"] == 59


def test_an_export_is_held_to_each_line_of_an_order_and_each_event_of_an_hour(cluster):
    hourly_buckets = FLEET_TOML.replace("[fleet]", '[fleet]\nbucket = "1h"')
    write_model(model_files(hourly_buckets), cluster.model)
    start = ago(days=9).replace(minute=0, second=0)

    def reports(wagon_id):
        return [report(wagon_id, start + timedelta(minutes=10 * i), weight=1) for i in range(60)]

    def order(wagon_id, lines, **fields):
        work = {"wagon_id": wagon_id, "time": start.isoformat(), "kind": "defect", "event_id": "WO-1"}
        return [work | {"line": line, "recorded_at": None, "cancelled": None} | fields for line in lines]

    with_orders = ["whole", "line-lost", "renumbered", "corrected", "withdrawn", "line-in-kafka"]
    post(cluster, [event for wagon_id in ("whole", "shared", "overlap") for event in reports(wagon_id)])
    post(cluster, [line for wagon_id in with_orders for line in order(wagon_id, "123")])
    cluster.worker("--remember", 20)
    assert cluster.drain()["dead_letters"] == 0
    cluster.expire(cluster.names.telemetry, cluster.names.maintenance)
    # Of the first hour's six events, the export has the first four.
    post(cluster, [*reports("shared")[3:6], *reports("overlap")[2:5], *order("line-in-kafka", "3")])
    cluster.drain()

    exported = reports("whole")
    for wagon_id in ("shared", "overlap"):
        exported += reports(wagon_id)[:4] + reports(wagon_id)[6:]
    exported += order("whole", "123") + order("line-lost", "13") + order("renumbered", "456")
    exported += order("corrected", [None], recorded_at=ago(hours=1).isoformat())
    exported += order("withdrawn", [None], cancelled=True) + order("line-in-kafka", "12")
    data = export(cluster.folder / "data", exported, hourly_buckets)
    refusal = cluster.run("backfill", data, "--model", cluster.model, fails=True)
    assert "2 live wagons, such as line-lost, overlap, have" in " ".join(refusal.split())


def test_a_change_of_time_zone_is_no_loss(cluster):
    start = ago(days=12)
    in_tokyo = FLEET_TOML.replace("[fleet]", '[fleet]\ntimezone = "Asia/Tokyo"')

    def reports(wagon_id, first=0):
        return [report(wagon_id, start + timedelta(minutes=97 * (first + i)), weight=i) for i in range(50)]

    def as_local(events, hours=0):
        times = (datetime.fromisoformat(event["time"]) + timedelta(hours=hours) for event in events)
        return [event | {"time": f"{time:%FT%T}"} for event, time in zip(events, times, strict=True)]

    # Local times were taken for UTC, both in an export and in messages. Other messages gave their zone.
    loaded = as_local([event for wagon_id in ("loaded", "hole", "mixed") for event in reports(wagon_id)])
    loaded.append({"wagon_id": "loaded", "time": f"{start:%FT%T}", "kind": "defect"})
    zoned = reports("zoned") + reports("mixed", first=100)
    cluster.run("backfill", export(cluster.folder / "first", loaded), "--model", cluster.model)
    post(cluster, zoned)
    cluster.worker("--remember", 20)
    cluster.drain()
    cluster.expire(cluster.names.telemetry)
    post(cluster, as_local(reports("loaded", first=100)))
    cluster.drain()
    before = feature(cluster, "weight")

    write_model(model_files(in_tokyo), cluster.model)
    complete = [*loaded, *as_local(zoned, hours=9), report("newest", ago(hours=1), weight=1)]
    missing = as_local(reports("hole"))[40]
    data = export(cluster.folder / "incomplete", [event for event in complete if event != missing], in_tokyo)
    refusal = cluster.run("backfill", data, "--model", cluster.model, fails=True)
    assert "1 live wagons, such as hole, have" in " ".join(refusal.split())
    cluster.run("backfill", export(cluster.folder / "complete", complete, in_tokyo), "--model", cluster.model)
    cluster.drain()
    assert feature(cluster, "weight") == before | {"newest": 1}


def test_an_export_that_would_undo_a_correction_is_refused(cluster):
    time, later = ago(days=9), ago(days=8).isoformat()
    blank = {"event_id": "e", "recorded_at": None, "cancelled": None}
    sent = [report(wagon_id, time, weight=1) | blank for wagon_id in ("reading", "in-kafka")]
    sent.append({"wagon_id": "order", "time": time.isoformat(), "kind": "defect"} | blank)
    changes = [{"readings": {"weight": 5}}, {"readings": {"weight": 7}}, {"cancelled": True}]
    corrections = [
        event | change | {"recorded_at": later} for event, change in zip(sent, changes, strict=True)
    ]
    post(cluster, sent + corrections)
    cluster.worker()
    assert cluster.drain()["dead_letters"] == 0
    cluster.expire(cluster.names.telemetry, cluster.names.maintenance)
    post(cluster, [corrections[1]])
    cluster.drain()

    stale = [*sent, report("newest", ago(hours=1), weight=1)]
    model = ("--model", cluster.model)
    refusal = cluster.run("backfill", export(cluster.folder / "stale", stale), *model, fails=True)
    assert "2 live wagons, such as order, reading, have" in " ".join(refusal.split())
    cluster.run("backfill", export(cluster.folder / "fresh", [*stale, *corrections[::2]]), *model)
    cluster.drain()
    assert feature(cluster, "weight") == {"reading": 5, "in-kafka": 7, "order": None, "newest": 1}
    assert feature(cluster, "defect")["order"] == 0
