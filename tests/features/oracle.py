"""Every feature type worked out naively from a list of events, sharing no code with the product.

An event is the JSON object of its topic, with `datetime` times and a `topic` key. A fleet is the parsed TOML.
"""

import datetime as dt
import re
import statistics
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

MINUTE, DAY = dt.timedelta(minutes=1), dt.timedelta(days=1)
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
ALWAYS, END = dt.datetime.min.replace(tzinfo=dt.UTC), dt.datetime.max.replace(tzinfo=dt.UTC)
SUMMARIES = {"mean": statistics.fmean, "min": min, "max": max, "sum": sum}


def features(fleet, events, at):
    """{wagon id: {feature: value or None}} for the wagons in service at `at`."""
    known = [event for event in events if time_of(event) <= at and recorded(event) <= at]
    table = {}
    for wagon_id in {event["wagon_id"] for event in known}:
        wagon = Wagon(fleet.get("fleet", {}), [event for event in known if event["wagon_id"] == wagon_id], at)
        if not wagon.retired():
            table[wagon_id] = wagon.values(fleet["features"], fleet.get("work_orders", {}))
    return table


def time_of(event):
    return event.get("time") or ALWAYS


def recorded(event):
    return event.get("recorded_at") or time_of(event)


def content(event, *leaving_out):
    leaving_out = ("recorded_at", "cancelled", *leaving_out)
    said = {key: value for key, value in event.items() if key not in leaving_out and value != {}}
    return repr(sorted((key, sorted(v.items()) if isinstance(v, dict) else v) for key, v in said.items()))


def last_versions(events):
    """For each line of an id, and for each content that has none, the version recorded last."""
    versions = {}
    for event in sorted(events, key=lambda event: (recorded(event), event.get("cancelled", False))):
        key = (event["event_id"], event.get("line", "1")) if "event_id" in event else content(event)
        versions[key] = event
    return list(versions.values())


def replaces_order_of(whole, event):
    if "event_id" not in event or whole.get("event_id") != event["event_id"] or "line" in whole:
        return False
    if whole.get("cancelled"):
        return recorded(whole) >= recorded(event)
    return "recorded_at" in whole and recorded(whole) > recorded(event)


def adds_details_to(other, event):
    bare = "event_id" not in event and not event.get("details")
    return bare and other.get("details") and content(other, "details") == content(event)


def distinct(events):
    events = list(events)
    works = [event for event in events if event["topic"] == "maintenance"]
    return [
        event
        for event in last_versions(events)
        if not event.get("cancelled")
        and not (
            event["topic"] == "maintenance"
            and any(replaces_order_of(other, event) or adds_details_to(other, event) for other in works)
        )
    ]


class OneOf(list):
    """Any of these values is right: lines at one time have no order."""


def fits(word, patterns):
    return any(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), word or "") for pattern in patterns)


def carries_out(work, order):
    named = {key: order[key] for key in ("component", "code") if key in order} or {"component": None}
    return work["kind"] in ("repair", "preventive") and all(work.get(key) == named[key] for key in named)


def minute(time):
    return time.replace(second=0, microsecond=0)


def metres(km):
    return round(km * 1000)


class Wagon:
    def __init__(self, conventions, events, at):
        self.at = at
        self.width = dt.timedelta(hours=1) if conventions.get("bucket") == "1h" else DAY
        self.zone = ZoneInfo(conventions.get("timezone", "UTC"))
        self.max_km_per_day = conventions.get("max_km_per_day", 3000)
        # A row that comes again says nothing new, unless it has no time at all.
        rows = [event for event in events if event["topic"] == "wagons"]
        self.register = [r for i, r in enumerate(rows) if recorded(r) == ALWAYS or r not in rows[:i]]
        self.telemetry = distinct(event for event in events if event["topic"] == "telemetry")
        self.works = distinct(event for event in events if event["topic"] == "maintenance")

    def bucket(self, time):
        return EPOCH + (time - EPOCH) // self.width * self.width

    def latest(self, rows):
        """Of register rows with the same times, the last to arrive."""
        return max(
            reversed(rows), key=lambda row: (row.get("time") or recorded(row), recorded(row)), default={}
        )

    def retired(self):
        return self.latest([row for row in self.register if "retired" in row]).get("retired")

    def values(self, features, work_orders):
        self.work_orders = work_orders
        self.features = features
        return {name: self.value(feature) for name, feature in features.items()}

    def value(self, feature):
        if "across" in feature:
            return self.across(feature)
        if "detail" in feature:
            return self.detail(feature)
        if feature["type"] in ("mean", "min", "max", "sum", "std", "slope"):
            return self.statistic(feature)
        return getattr(self, feature["type"])(feature)

    def across(self, feature):
        one = {key: value for key, value in feature.items() if key != "across"}
        values = [self.value(one | {"reading": name}) for name in feature["reading"]]
        values = [value for value in values if value is not None]
        if feature["across"] == "spread":
            return max(values) - min(values) if len(values) > 1 else None
        return SUMMARIES[feature["across"]](values) if values else None

    def formula(self, feature):
        names = set(re.findall(r"[a-z_]\w*\b(?!\()", feature["formula"])) & self.features.keys()
        values = {name: self.value(self.features[name]) for name in names}
        try:
            return None if None in values.values() else eval(feature["formula"], values)
        except ZeroDivisionError:
            return None

    def detail(self, feature):
        name = feature["detail"]
        given = [(work["time"], (work.get("details", {}) | work).get(name)) for work in self.matches(feature)]
        given = [(time, value) for time, value in given if value is not None]
        if feature["type"] == "last":
            return OneOf(value for time, value in given if time == max(t for t, _ in given)) or None
        values = [value for time, value in given if time >= self.window_start(feature)]
        return SUMMARIES[feature["type"]](values) if values else None

    def window_start(self, feature):
        return self.bucket(self.at - feature["days"] * DAY)

    def days_after(self, times):
        return (self.at - max(times)) / DAY if times else None

    def attribute(self, feature):
        name = feature["attribute"]
        rows = [row for row in self.register if name in row["attributes"]]
        return self.latest(rows)["attributes"][name] if rows else None

    def age(self, feature):
        if "attribute" in feature:
            date = self.attribute(feature)
            return date and (self.at - dt.datetime.fromisoformat(date).replace(tzinfo=self.zone)) / DAY
        times = [event["time"] for event in self.register + self.telemetry + self.works if event.get("time")]
        return (self.at - min(times)) / DAY if times else None

    def month(self, feature):
        return self.at.astimezone(self.zone).month

    def days_silent(self, feature):
        return self.days_after([event["time"] for event in self.telemetry])

    def matches(self, feature):
        keys = [key for key in ("kind", "component", "code") if key in feature]
        return [work for work in self.works if all(fits(work.get(key), feature[key]) for key in keys)]

    def days_since(self, feature):
        return self.days_after([work["time"] for work in self.matches(feature)])

    def count(self, feature):
        works = [work for work in self.matches(feature) if work["time"] >= self.window_start(feature)]
        if feature.get("per") != "visit":
            return len(works)
        continuing = {
            later["time"]
            for later in works
            for earlier in works
            if "event_id" in later
            and earlier.get("event_id") == later["event_id"]
            and earlier["time"] < later["time"]
        }
        return len({work["time"] for work in works} - continuing)

    def readings(self, feature):
        name = feature["reading"]
        given = [(e["time"], e["readings"][name]) for e in self.telemetry if name in e.get("readings", {})]
        renewed = self.renewed(name)
        return [(time, value) for time, value in given if time > renewed]

    def renewed(self, reading):
        """When the part that gives this reading was last renewed."""
        orders = [order for order in self.work_orders.values() if fits(reading, order.get("renews", []))]
        times = [work["time"] for work in self.works if any(carries_out(work, order) for order in orders)]
        return max(times, default=ALWAYS)

    def last(self, feature):
        if feature["reading"] == "odometer_km":
            readings = self.odometer[-2:]
            unconfirmed = len(readings) == 2 and not self.possible(*readings)
            return readings[0 if unconfirmed else -1][1] / 1000 if readings else None
        return max(self.readings(feature), default=(None, None))[1]

    def statistic(self, feature):
        start = self.window_start(feature)
        inside = [(time, value) for time, value in self.readings(feature) if time >= start]
        renewed = self.renewed(feature["reading"])
        if renewed >= start:
            # The renewal's own bucket is left out, but for its last reading while there is no other.
            later = [(time, value) for time, value in inside if self.bucket(time) > renewed]
            inside = later or sorted(inside)[-1:]
        days, values = [(time - start) / DAY for time, _ in inside], [value for _, value in inside]
        if feature["type"] == "std":
            return statistics.stdev(values) if len(values) > 1 else None
        if feature["type"] == "slope":
            return statistics.linear_regression(days, values).slope if len(set(days)) > 1 else None
        return SUMMARIES[feature["type"]](values) if values else None

    def possible(self, earlier, later):
        """Could a wagon have run from one (time, metres) reading to the other?"""
        return 0 <= later[1] - earlier[1] <= self.reach(later[0] - earlier[0] + DAY)

    def reach(self, span):
        return self.max_km_per_day * 1000 * (span / DAY)

    @cached_property
    def all_odometer(self):
        """The first reading and the last of each bucket."""
        given = [event for event in self.telemetry if "odometer_km" in event]
        readings = sorted((minute(event["time"]), metres(event["odometer_km"])) for event in given)
        lasts = {self.bucket(reading[0]): reading for reading in readings[1:]}
        return readings[:1] + list(lasts.values())

    @cached_property
    def odometer(self):
        """The same, less the wild ones."""
        kept, waiting = self.all_odometer[:1], self.all_odometer[1:]
        while waiting:
            suspects = waiting[:1]
            if not self.possible(kept[-1], waiting[0]):
                suspects = list(takewhile(lambda reading: reading[1] == waiting[0][1], waiting))
            after = waiting[len(suspects) : len(suspects) + 1]
            if after and self.are_wild(kept[-1], suspects, after[0]):
                del waiting[: len(suspects)]
            else:
                kept.append(waiting.pop(0))
        return kept

    def are_wild(self, before, suspects, after):
        in_line = self.possible(before, suspects[0]) and self.possible(suspects[-1], after)
        believed = len(suspects) > 1 and after[0] - suspects[0][0] > 92 * DAY
        return self.possible(before, after) and not in_line and not believed

    @cached_property
    def trips(self):
        """(time, metres) for each bucket: the sum at the time of its first trip, or 0 if impossible."""
        given = [e for e in self.telemetry if "distance_km" in e and "odometer_km" not in e]
        firsts, sums = {}, {}
        for time, distance in sorted((minute(e["time"]), metres(e["distance_km"])) for e in given):
            first = firsts.setdefault(self.bucket(time), time)
            sums[first] = sums.get(first, 0) + distance
        reading_times = [time for time, _ in self.all_odometer]
        judged = []
        for last_trip, time in pairwise([ALWAYS, *sums]):
            before = max([last_trip, *reading_times[: bisect_right(reading_times, time)][-1:]])
            judged.append((time, sums[time] if self.possible((before, 0), (time, sums[time])) else 0))
        return judged

    def run_by(self, end):
        """Metres run before `end`: odometer steps, and the trips that none of those steps covers."""
        steps = [(a, b) for a, b in pairwise(self.odometer) if b[0] < end and self.possible(a, b)]
        starts, ends = [a[0] for a, _ in steps], [b[0] for _, b in steps]
        loose = [
            distance
            for time, distance in self.trips
            if time < end and bisect_left(starts, time) == bisect_left(ends, time)
        ]
        return sum(b[1] - a[1] for a, b in steps) + sum(loose)

    def km(self, feature):
        start = self.window_start(feature)
        if all(time < start for time, _ in self.odometer + self.trips):
            return None
        return max(0, self.run_by(END) - self.run_by(start)) / 1000

    def km_since(self, feature):
        works = self.matches(feature)
        if not works or not self.odometer + self.trips:
            return None
        then = self.run_at(max(works, key=lambda work: (work["time"], work.get("odometer_km", -1))))
        return None if then is None else max(0, self.run_by(END) - then) / 1000

    def run_at(self, work):
        time = minute(work["time"])
        if "odometer_km" in work:
            own = metres(work["odometer_km"])
            around = [r for r in self.odometer if r[0] < time][-1:] + [
                r for r in self.odometer if r[0] >= time
            ][:1]
            near = [r for r in around if abs(own - r[1]) <= self.reach(abs(r[0] - time) + 7 * DAY)]
            if near:
                reading = min(near, key=lambda reading: abs(own - reading[1]))
                return self.run_to(reading) + own - reading[1]
        end = self.bucket(time) + self.width
        if (
            self.odometer
            and self.odometer[0][0] >= end
            and all(t > self.odometer[0][0] for t, _ in self.trips)
        ):
            return None  # Nothing tells where the odometer then stood.
        return self.run_by(end)

    def run_to(self, reading):
        """As `run_by`, but up to one reading, which may share its minute with the next."""
        later = [(a, b) for a, b in pairwise(self.odometer) if a == reading and b[0] == a[0]]
        return self.run_by(reading[0] + MINUTE) - sum(b[1] - a[1] for a, b in later if self.possible(a, b))
