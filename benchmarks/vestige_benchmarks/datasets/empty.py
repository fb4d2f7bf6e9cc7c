"""No rows, for a job whose benchmarks bring their own."""

from dataclasses import dataclass

from vestige.data import DataSource, Splits


@dataclass(frozen=True, kw_only=True)
class Empty(DataSource):
    def read(self, seed: int, warnings: list[str]) -> Splits:
        return {}
