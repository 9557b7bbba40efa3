"""Over many years a record forgets and sums up, and its features stay those of the whole history."""

import random
from itertools import groupby

import pytest

from tests.features.lives import life
from tests.features.oracle import DAY
from tests.features.paths import LiveFleet, assert_as_oracle, day, fleet_toml, offline
from wagonwatch.core.events.rows import APPLIED, REPEAT, TOO_LATE, UNCHECKABLE
from wagonwatch.core.state import record as rec
from wagonwatch.core.times import NEVER

FEEDS = ["odometer", "trips", "mixed"]


def follow(toml, arrivals, check_days):
    """Compares with the oracle now and then. Returns the ledger and the refusals."""
    events = [event for _, event in arrivals]
    live, taken, refused = LiveFleet(toml, events), [], []
    for _, period in groupby(range(len(events)), lambda i: (arrivals[i][0] - day(0)) // (check_days * DAY)):
        places = list(period)
        for i, outcome in zip(places, live.apply(places), strict=True):
            if outcome in (APPLIED, REPEAT):
                taken.append(events[i])
            else:
                refused.append((i, outcome))
        now = arrivals[places[-1]][0]
        assert_as_oracle(live.features(now), toml, taken, now)
    return live, refused


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize(("bucket", "every_days", "years"), [("1d", 1, 7), ("1d", 7, 12), ("1h", 7, 12)])
def test_events_up_to_a_year_late_are_all_taken(feed, bucket, every_days, years):
    arrivals = life(every_days, years, every_days, feed)
    live, refused = follow(fleet_toml(bucket), arrivals, 140)
    assert refused == []
    head = rec.read_head(live.states[0])
    assert head["distance_floor"] > NEVER
    assert head["maintenance_floor"] > NEVER


@pytest.mark.parametrize("feed", FEEDS)
def test_a_record_stops_growing(feed):
    arrivals = life(2, 14, 2, feed)
    live, sizes = LiveFleet(fleet_toml(), [event for _, event in arrivals]), []
    for start in range(0, len(arrivals), 100):
        live.apply(range(start, min(start + 100, len(arrivals))))
        sizes.append(live.size)
    assert max(sizes) < 1.25 * max(sizes[: len(sizes) * 2 // 5]) < 42_000


@pytest.mark.parametrize("feed", FEEDS)
def test_only_events_older_than_the_newest_512_are_uncheckable(feed):
    arrivals = life(3, 1.2, 1 / 8, feed)
    _, refused = follow(fleet_toml("1h"), arrivals, 90)
    assert {outcome for _, outcome in refused} == {UNCHECKABLE} or (feed, refused) == ("odometer", [])
    for place, _ in refused[::10]:
        earlier = [event for _, event in arrivals[:place] if event["topic"] == "telemetry"]
        newer = {(e["time"], *e) for e in earlier if e["time"] >= arrivals[place][1]["time"]}
        assert len(newer) >= 512


@pytest.mark.parametrize("feed", FEEDS)
def test_a_replay_of_years_counts_nothing_twice(feed):
    arrivals = life(5, 9, 3, feed)
    live, _ = follow(fleet_toml(), arrivals, 10_000)
    before = live.features(end := arrivals[-1][0])
    places = list(range(len(arrivals)))
    random.Random(0).shuffle(places)
    assert TOO_LATE in live.apply(places)
    assert live.features(end) == before


@pytest.mark.parametrize("feed", FEEDS)
def test_events_years_late_are_applied_rightly_or_refused(feed):
    rng, arrivals = random.Random(1), life(6, 10, 4, feed)
    delayed = [(at + rng.choice([0] * 9 + [rng.uniform(0, 1500)]) * DAY, event) for at, event in arrivals]
    _, refused = follow(fleet_toml(), sorted(delayed, key=lambda pair: pair[0]), 300)
    assert refused


@pytest.mark.parametrize("feed", FEEDS)
def test_snapshots_over_years_equal_the_oracle(feed):
    events = [event | {"recorded_at": event.get("recorded_at", at)} for at, event in life(7, 8, 2, feed)]
    random.Random(0).shuffle(events)
    for at, table in offline(fleet_toml(), events, [day(n + 0.5) for n in range(0, 3400, 230)]).items():
        assert_as_oracle(table, fleet_toml(), events, at)
