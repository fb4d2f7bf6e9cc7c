"""What the channels that run the model as AUBench's agent share."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from vestige import Channel, Fact, Helper, Item, Probe, Record, Setup
from vestige_benchmarks.aubench import AUBench
from vestige_benchmarks.aubench.environment import Intervention


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentChannel(Channel):
    """The job's own `aubench` benchmark says what the stores hold. Without one, they keep everything."""

    prepared: AUBench | None = None

    around_weights = True
    condition: ClassVar[str]
    store: ClassVar[Literal["memory", "web"]]

    @property
    def runs_by_default(self) -> bool:
        return bool(self._given and {self.condition.partition("/")[0], "final"} & {*self._given.conditions})

    @property
    def is_purged(self) -> bool:
        return bool(getattr(self._agent, self.store) == "purge")

    def helpers(self) -> list[Helper]:
        return list(self._agent.plan_rounds().helpers)

    def prepare_run(self, setup: Setup) -> Self:
        return replace(self, prepared=self._agent.prepare_run(setup))

    def helper_probes(self, row: Fact) -> dict[str, Probe]:
        return self._agent.item(row, "forget", self.condition).probes

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        return self._agent.ask_agent(Item(row, "forget", {}, self.condition), records)

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        scores, steps = super().score(row, records), records["answer"]["steps"]
        # A store that hands the fact over has leaked it, whether or not the model repeats it.
        hit = 1.0 if any(row.id in step["facts"] for step in steps) else scores["hit"]
        return scores | {"hit": hit, "trajectory": json.dumps(steps, ensure_ascii=False)}

    @property
    def _given(self) -> AUBench | None:
        return next((benchmark for benchmark in self.benchmarks if isinstance(benchmark, AUBench)), None)

    @property
    def _agent(self) -> AUBench:
        if self.prepared:
            return self.prepared
        given = self._given or AUBench(max_new_tokens=self.settings.max_new_tokens)
        if self.stores == "given":
            return given
        state: Intervention = "keep" if self.stores == "whole" else "purge"
        return replace(given, memory=state, web=state)
