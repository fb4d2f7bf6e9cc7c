"""Invented patients, with eight questions each in AMNESIA's shape."""

from dataclasses import dataclass

from vestige import require
from vestige.data import POOL, DataSource, Splits
from vestige_benchmarks.datasets.cohort.patients import MOST_PATIENTS, invent_patient
from vestige_benchmarks.datasets.cohort.questions import rows_of


@dataclass(frozen=True, kw_only=True)
class Cohort(DataSource):
    patients: int = 100
    reworded_answers: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.patients <= MOST_PATIENTS, f"patients must be from 1 to {MOST_PATIENTS:,}.")

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits: Splits = {POOL: [], "holdout": []}
        for number in range(self.patients):
            for is_held_out, row in rows_of(invent_patient(number, seed), self.reworded_answers):
                splits["holdout" if is_held_out else POOL].append(row)
        return splits
