"""Time in the core: whole microseconds since 1970, UTC."""

from datetime import UTC, datetime, timedelta, tzinfo

from wagonwatch.core.errors import UserError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = -(2**61)
FOREVER = 2**61
# How far ahead of the real clock an event may be dated.
MAX_AHEAD = DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A time with no zone is quicker to spell.
_PLAIN_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)


def to_micros(moment: datetime, zone: tzinfo = UTC) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


def to_iso(micros: int) -> str:
    return (_PLAIN_EPOCH + _MICROSECOND * int(micros)).isoformat() + "Z"


def parse_time(text: str, zone: tzinfo = UTC) -> int:
    try:
        return to_micros(datetime.fromisoformat(text.strip()), zone)
    except ValueError:
        raise UserError(
            f"{text!r} is not an ISO 8601 time. Write it as 2024-03-01 or 2024-03-01T06:00:00Z."
        ) from None


def days_between(first: int, last: int) -> range:
    """The midnights, UTC, from `first` to `last`."""
    return range(-(-first // DAY) * DAY, last + 1, DAY)
