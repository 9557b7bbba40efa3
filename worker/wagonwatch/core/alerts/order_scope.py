"""What each work order works on, and whether that has just been done."""

from itertools import combinations

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig, WorkOrder
from wagonwatch.core.events.batch import read_label
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.spelling import folded
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record
from wagonwatch.core.times import DAY
from wagonwatch_schemas.events import KINDS

_JUST_DONE = 3 * DAY


def _own_features(fleet: FleetConfig, order: WorkOrder) -> set[int]:
    """The features that describe the part which the order works on, and not the wagon as a whole."""
    return {
        j
        for j, feature in enumerate(fleet.features.values())
        if any(order.renews_feed(fleet.columns.all[source].feed) for source in fleet.columns.sources[j])
        or (
            isinstance(feature, Filter)
            and (feature.component or feature.code)
            and feature.matches(order.kind, order.component, order.code)
        )
    }


class OrderScope:
    """`components` are those for which the model has a risk of their own."""

    def __init__(self, fleet: FleetConfig, components: list[str]) -> None:
        self._orders = fleet.work_orders
        own = {name: _own_features(fleet, order) for name, order in self._orders.items()}
        # For each order, those that work on a part of its own, itself included.
        self.related = {name: {other for other in own if own[other] & own[name]} | {name} for name in own}
        # The orders on one part. An overhaul is on several.
        self.narrow = [
            name
            for name, related in self.related.items()
            if all(own[one] & own[other] for one, other in combinations(related, 2))
        ]
        self.on_component = {part: self._on_component(fleet, own, part, components) for part in components}
        readings = {feature.feed for feature in fleet.columns.all}
        renewed = {name: set(filter(order.renews_feed, readings)) for name, order in self._orders.items()}
        # For each order, those that leave nothing for it to do, as an overhaul does.
        self._made_needless_by = {
            name: {other for other in own if own[name] < own[other] and renewed[name] <= renewed[other]}
            for name in own
            if own[name]
        }

    def without_needless(self, orders: list[str]) -> tuple[str, ...]:
        """Each order once, and none that a larger one among them includes."""
        needless = {name for name, larger in self._made_needless_by.items() if larger.intersection(orders)}
        return tuple(name for name in dict.fromkeys(orders) if name not in needless)

    def just_done(self, record: Record, as_of: int) -> set[str]:
        """The orders that the wagon has had in the last days, alone or as part of a larger one."""
        works = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
        done = set()
        for i in np.flatnonzero((works["time"] > as_of - _JUST_DONE) & (works["cancelled"] == 0)):
            component, code, _event_id = read_label(works[i]["label"])
            kind = KINDS[works[i]["kind"]]
            done |= {name for name, order in self._orders.items() if order.is_met_by(kind, component, code)}
        return done | {name for name, larger in self._made_needless_by.items() if larger & done}

    def _on_component(
        self, fleet: FleetConfig, own: dict[str, set[int]], component: str, components: list[str]
    ) -> set[str]:
        """The orders that name it, and those that name no other part and share its features."""
        named = {name: folded(order.component or "") for name, order in self._orders.items()}
        direct = {name for name in named if named[name] == folded(component)}
        features = _own_features(fleet, WorkOrder(component=component))
        features = features.union(*(own[name] for name in direct))
        parts = set(map(folded, components))
        return direct | {name for name in named if named[name] not in parts and own[name] & features}
