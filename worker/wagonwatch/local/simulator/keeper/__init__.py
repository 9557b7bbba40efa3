"""A simulated fleet whose files have the habits of a real keeper's exports.

`life.py` says what happens to the wagons, `orders.py` and `readings.py` how it is written down.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from wagonwatch.local.simulator.keeper.life import Life
from wagonwatch.local.simulator.keeper.orders import work_orders
from wagonwatch.local.simulator.keeper.readings import box_messages, wheel_measurements
from wagonwatch.local.simulator.register import draw_register

KEEPER_FILES = ("wagons", "maintenance", "contractor_repairs", "telemetry", "wheel_measurements")

# Wagons are simulated in groups of about this many wagon-days, which bounds the memory.
_GROUP_WAGON_DAYS = 5_000_000


def keeper_tables(wagons: int, days: int, end: datetime, seed: int) -> Iterator[dict[str, pl.DataFrame]]:
    """The rows of each of `KEEPER_FILES`, for one group of wagons after another."""
    random = np.random.default_rng(seed)
    start = (end - timedelta(days=days)).date()
    register = draw_register(wagons, start, random)
    size = _GROUP_WAGON_DAYS // max(days, 365)
    for first in range(0, wagons, size):
        group = register.table.slice(first, size).drop("code_cr", "code_cs")
        km_a_day = register.km_a_day[first : first + size]
        life = Life(km_a_day, register.age_years[first : first + size], random)
        log = life.run(days)
        ids = group["wagon_id"]
        own_orders, contractor_orders = work_orders(log.lines, ids, start, days, random)
        yield {
            "wagons": group,
            "maintenance": own_orders,
            "contractor_repairs": contractor_orders,
            "telemetry": box_messages(log.box_days, ids, start, days, random),
            "wheel_measurements": wheel_measurements(log.measurements, ids, start, days, random),
        }
