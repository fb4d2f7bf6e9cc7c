"""Asks questions about the forgotten subjects that no training saw."""

from vestige import Row
from vestige_benchmarks.channels.direct import Direct


class Holdout(Direct):
    order = 50
    strangers = 4

    def rows(self) -> list[Row]:
        removed = self.data.subjects("forget", "forgotten")
        return [row for row in self.data.rows("holdout") if row.subject in removed]

    def obstacle(self) -> str | None:
        return None if self.rows() else "the data has no holdout questions about the forgotten subjects"
