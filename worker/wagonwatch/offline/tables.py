"""A data folder's features at given times."""

from collections.abc import Sequence

from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.timeline import to_timeline
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.features.snapshots import Snapshots, take_snapshots
from wagonwatch.core.times import parse_time


def snapshots_at(history: History, fleet: FleetConfig, typed_times: Sequence[str]) -> Snapshots:
    """Every wagon in service at each time. `training.active_days` does not apply."""
    times = [parse_time(text, fleet.conventions.zone) for text in typed_times]
    timeline = to_timeline(history, fleet)
    with progress("Taking snapshots", len(timeline.events.wagon_ids)) as advance:
        rows = take_snapshots(fleet, timeline, times, on_progress=advance)
    if not len(rows):
        notice("No wagon was in service then, so the table is empty.")
    return rows
