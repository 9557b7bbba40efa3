"""Topic, group and stream names. One prefix starts them all."""

from dataclasses import dataclass

DEFAULT_PREFIX = "wagonwatch"


@dataclass(frozen=True)
class Names:
    prefix: str = DEFAULT_PREFIX

    @property
    def wagons(self) -> str:
        return f"{self.prefix}.wagons"

    @property
    def telemetry(self) -> str:
        return f"{self.prefix}.telemetry"

    @property
    def maintenance(self) -> str:
        return f"{self.prefix}.maintenance"

    @property
    def control(self) -> str:
        return f"{self.prefix}.control"

    @property
    def alerts(self) -> str:
        return f"{self.prefix}.alerts"

    @property
    def scores(self) -> str:
        return f"{self.prefix}.scores"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def inputs(self) -> tuple[str, str, str, str]:
        return self.wagons, self.telemetry, self.maintenance, self.control

    @property
    def outputs(self) -> tuple[str, str, str]:
        return self.alerts, self.scores, self.dead_letters

    @property
    def group(self) -> str:
        return f"{self.prefix}-workers"

    def source_group(self, source: str) -> str:
        return f"{self.prefix}-ingest-{source}"

    @property
    def alert_stream(self) -> str:
        return f"{self.prefix}:alerts"
