"""When a feed counts as out for the whole fleet."""

# An outage, and no longer a few broken devices.
_OUTAGE_SHARE = 0.25
_OUTAGE_WAGONS = 5


def is_feed_outage(fitted: int, silent: int, abnormal: int) -> bool:
    return silent + abnormal >= max(_OUTAGE_WAGONS, _OUTAGE_SHARE * fitted)
