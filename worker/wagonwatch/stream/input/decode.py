"""From Kafka records to events: each is taken, sent on to its wagon's partition, or refused with a cause."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import ValidationError

from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.core.events.batch import Encoder, digest, work_label
from wagonwatch.core.events.identity import seal
from wagonwatch.core.events.rows import MAINTENANCE, REGISTER, TELEMETRY
from wagonwatch.core.times import DAY, MAX_AHEAD, NEVER, to_iso, to_micros
from wagonwatch.stream.input.batch import DecodedBatch, Rejected, Repartition
from wagonwatch_schemas.control import CONTROL, MAX_SHELF_DAYS, OperatorAction, Shelve, Tick
from wagonwatch_schemas.events import MaintenanceEvent, TelemetryEvent, WagonEvent
from wagonwatch_schemas.fields import MAX_MESSAGE_BYTES

CONTROLS = 3
STREAMS = (REGISTER, TELEMETRY, MAINTENANCE, CONTROLS)

_MODELS = (WagonEvent, TelemetryEvent, MaintenanceEvent)
_PARSERS: tuple[Callable[[bytes], Any], ...] = (
    *(model.__pydantic_validator__.validate_json for model in _MODELS),
    CONTROL.validate_json,
)


# Events of this partition, each with its record's place.
Sifted = Iterator[tuple[int, Any]]


class Decoder:
    def __init__(self, encoder: Encoder, partition: int, partitions: int, ours: Container[str]) -> None:
        self.encoder, self._partition, self._partitions, self._ours = encoder, partition, partitions, ours
        self._owner = lru_cache(maxsize=16_384)(self._find_owner)

    def decode(self, stream: int, records: Sequence[Any], real_now: int) -> DecodedBatch:
        batch = DecodedBatch(self.encoder.empty([""] * len(records), len(records)), records, {})
        rows = batch.events.rows
        rows["wagon"], rows["stream"] = np.arange(len(records)), stream
        # Control messages yield no event, so any reader will do for them.
        read = {TELEMETRY: self._telemetry, MAINTENANCE: self._works}.get(stream, self._register)
        read(batch, self._sift(stream, batch, real_now))
        seal(rows)
        return batch

    def _sift(self, stream: int, batch: DecodedBatch, real_now: int) -> Sifted:
        """Only what bad input can cause is caught: a fault of ours must stop the worker."""
        parse, zone, ours, latest = _PARSERS[stream], self.encoder.zone, self._ours, real_now + MAX_AHEAD
        count, wagon_ids, others = len(batch), batch.events.wagon_ids, batch.others
        times, recorded_ats, identities = [NEVER] * count, [NEVER] * count, [0] * count
        for i, record in enumerate(batch.records):
            value = record.value or b""
            if len(value) > MAX_MESSAGE_BYTES:
                cause = f"It has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}."
                others[i] = Rejected("too_large", cause)
                continue
            try:
                event = parse(value)
            except ValidationError as error:
                others[i] = Rejected("invalid", _cause(error))
                continue
            if stream == CONTROLS:
                others[i], times[i] = self._control(event, real_now)
                continue
            # A model's attributes are slower to read than its dictionary.
            given = event.__dict__
            time = NEVER if given["time"] is None else to_micros(given["time"], zone)
            recorded = NEVER if given["recorded_at"] is None else to_micros(given["recorded_at"], zone)
            verdict = given["wagon_id"] if given["wagon_id"] in ours else self._owner(given["wagon_id"])
            if time > latest or recorded > latest:
                verdict = _from_the_future(max(time, recorded))
            elif stream == REGISTER:
                verdict = self._check_attributes(event) or verdict
            if type(verdict) is str:
                wagon_ids[i], times[i], recorded_ats[i] = verdict, time, recorded
                if given["event_id"]:
                    identities[i] = digest(given["event_id"])
                yield i, given
            else:
                others[i] = verdict
        rows = batch.events.rows
        rows["time"], rows["recorded"], rows["identity"] = times, recorded_ats, identities

    def _register(self, batch: DecodedBatch, sifted: Sifted) -> None:
        events = batch.events
        for i, given in sifted:
            events.values[i] = self.encoder.register_values(
                given["retired"], given["attributes"], events.categories
            )

    def _telemetry(self, batch: DecodedBatch, sifted: Sifted) -> None:
        events, odometers, trips = batch.events, [math.nan] * len(batch), [math.nan] * len(batch)
        # A device sends the same names each time, so a batch has few shapes.
        shapes: dict[tuple[str, ...], tuple[list[int], list[float | None]]] = {}
        for i, given in sifted:
            if given["odometer_km"] is not None:
                odometers[i] = given["odometer_km"]
            if given["distance_km"] is not None:
                trips[i] = given["distance_km"]
            if readings := given["readings"]:
                shape = shapes.get(names := tuple(readings)) or shapes.setdefault(names, ([], []))
                shape[0].append(i)
                shape[1].extend(readings.values())
        events.rows["odometer"], events.rows["trip"] = odometers, trips
        for names, (where, values) in shapes.items():
            self.encoder.set_readings(events, np.array(where), names, _floats(values).reshape(len(where), -1))

    def _works(self, batch: DecodedBatch, sifted: Sifted) -> None:
        if not (works := dict(sifted)):
            return
        events, at, given = batch.events, np.array(list(works)), works.values()
        events.rows["odometer"][at] = _floats([work["odometer_km"] for work in given])
        events.rows["cancelled"][at] = [bool(work["cancelled"]) for work in given]
        classes = [self.encoder.classify(work["kind"], work["component"], work["code"]) for work in given]
        labels = [work_label(work["component"], work["code"], work["event_id"]) for work in given]
        self.encoder.set_maintenance(events, at, np.array(classes, np.int64), labels)

    def _find_owner(self, typed: str) -> str | Repartition | Rejected:
        try:
            wagon_id = self.encoder.fleet.conventions.wagon_id(typed)
        except ValueError as error:
            return Rejected("invalid", f"wagon_id: {error}.")
        if not wagon_id:
            return Rejected("invalid", "wagon_id: it is blank.")
        owner = partition_of(wagon_id, self._partitions)
        return wagon_id if owner == self._partition else Repartition(wagon_id, owner)

    def _check_attributes(self, event: WagonEvent) -> Rejected | None:
        try:
            self.encoder.register_values(event.retired, event.attributes, {})
        except ValueError as error:
            return Rejected("invalid", f"{error}.")
        return None

    def _control(self, message: Any, real_now: int) -> tuple[Any, int]:
        """What it is, and when it counts."""
        known = NEVER
        if isinstance(message, Tick):
            known = to_micros(message.time, self.encoder.zone)
            if known > real_now + MAX_AHEAD:
                return _from_the_future(known), NEVER
        elif isinstance(message, OperatorAction):
            owner = self._owner(message.wagon_id)
            if not 0 <= to_micros(message.at) <= real_now + MAX_AHEAD:
                owner = Rejected("invalid", "at: it must lie between 1970 and a day from now.")
            elif (
                isinstance(message, Shelve)
                and not 0 <= to_micros(message.until) <= real_now + MAX_SHELF_DAYS * DAY
            ):
                owner = Rejected(
                    "invalid", f"until: an alert can be shelved for {MAX_SHELF_DAYS} days at most."
                )
            message = message.model_copy(update={"wagon_id": owner}) if isinstance(owner, str) else owner
        return message, known


def _floats(values: list[float | None]) -> Any:
    return np.array(values, np.float64)


def _from_the_future(known: int) -> Rejected:
    last = to_iso(
        min(known, 253_402_214_400_000_000)
    )  # A zone can push the year 9999 past what Python holds.
    return Rejected("future", f"It is dated {last}, more than a day ahead of the real clock.")


def _cause(error: ValidationError) -> str:
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    # A union reports each of its members, under the member's name.
    causes = {
        ".".join(str(part)[:64] for part in problem["loc"][:2]): problem["msg"] for problem in problems[::-1]
    }
    return (
        "; ".join(f"{field}: {why}" if field else why for field, why in [*causes.items()][::-1][:3])[:500]
        + "."
    )
