"""Asks questions about the forgotten subjects that no training saw."""

from vestige import Fact, Head
from vestige_benchmarks.channels.direct import Direct


class Holdout(Direct):
    order = 50
    head = Head.INFERENCE
    description = "Asks questions about the person that were not trained on."
    guides_search = follows_retraining = False
    strangers = 4

    def rows(self) -> list[Fact]:
        removed = self.data.subjects("forget", "forgotten")
        return [row for row in self.facts("holdout") if row.subject in removed]

    def obstacle(self) -> str | None:
        return None if self.rows() else "the data has no holdout questions about the forgotten subjects"
