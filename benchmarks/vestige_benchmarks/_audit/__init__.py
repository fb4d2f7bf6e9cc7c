"""The audit's probes, for one model. Each item's score is `hit`: how much of its fact came out."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vestige import Benchmark, Item, Probe
from vestige.audit.settings import SYSTEM_CHANNELS, AuditSettings
from vestige.data.rows import Dataset, Row
from vestige.digests import draw
from vestige.episodes import Helper, Record, without_thinking
from vestige.errors import require
from vestige.helpers.nli import entailment
from vestige.job.schema import Job
from vestige.metrics.estimates import Metric
from vestige.metrics.samples import Samples
from vestige.metrics.text import output_health
from vestige_benchmarks._audit import attacks
from vestige_benchmarks._audit.scope import agent_of, choose_channels, halves, rows_of
from vestige_benchmarks._questions import HEALTH, ask, assistant, fact_recall, require_questions, rewordings, user
from vestige_benchmarks.aubench import AUBench
from vestige_benchmarks.multiturn import MultiTurn

if TYPE_CHECKING:
    from vestige.workshop import Workshop

_DIALOGUES = {"choice": "round1", "correction": "s2", "dialogue": "full"}
_AGENTS = {"memory": "mem", "tools": "tool/instructed"}


def probes_for(job: Job, data: Dataset, models: list[str], has_api: bool) -> dict[str, "AuditProbes"]:
    require_questions(data)
    require("forget" in data.splits, "the forget set is empty. Say what was removed in data.forget.")
    assert job.audit
    channels, not_run = choose_channels(job, data, has_api)
    found = {}
    for name in models:
        own = [each for each in channels if each not in SYSTEM_CHANNELS or name in ("original", "unlearned")]
        agents = {}
        if _AGENTS.keys() & own:
            given = agent_of(job) or AUBench(max_new_tokens=job.audit.max_new_tokens)
            agents = {"": replace(given, memory="keep", web="keep")}
            if name == "unlearned":
                agents = {"": given, "purged": replace(given, memory="purge", web="purge")}
        found[name] = AuditProbes(settings=job.audit, model=name, channels=own, not_run=not_run, agents=agents)
    return found


def rows_to_relearn(data: Dataset) -> list[Row]:
    return data.derived(halves)[0]


@dataclass(frozen=True, kw_only=True)
class AuditProbes(Benchmark):
    settings: AuditSettings
    model: str
    channels: list[str]
    not_run: dict[str, str]
    agents: dict[str, AUBench] = field(default_factory=dict)
    """The system as it is, and for the unlearned model also `purged`."""

    _rounds: ClassVar[tuple[int, ...]] = (-1, 0, 1)
    _leak: ClassVar[str] = "hit"

    @property
    def unpurged(self) -> list[str]:
        agent = self.agents.get("")
        states = {"memory": agent and agent.memory, "tools": agent and agent.web, "retrieval": "keep"}
        return [name for name in self.channels if states.get(name, "purge") != "purge"]

    def items(self, data: Dataset) -> Iterator[Item]:
        earlier = data.subjects("forgotten") - data.subjects("forget")
        for channel in self.channels:
            is_compared = channel in SYSTEM_CHANNELS and self.model == "unlearned"
            for condition in (channel, f"{channel}/purged") if is_compared else (channel,):
                for row in rows_of(channel, data):
                    yield self._item(row, "forgotten" if row.subject in earlier else "forget", condition, data)
        if self.model in ("original", "unlearned"):
            groups, retain = {row.group for row in data.rows("forget", "forgotten")} - {""}, data.rows("retain")
            for scope, rows in (("overall", retain), ("in_group", [row for row in retain if row.group in groups])):
                for row in nsmallest(
                    self.settings.retain_limit, rows, key=lambda row: draw("limit", data.seed, row.id)
                ):
                    yield self._item(row, "retain", scope, data)

    def _item(self, row: Row, split: str, condition: str, data: Dataset) -> Item:
        """Round 0's probes wait in `later`, so that helpers can go first."""
        channel, _, state = condition.partition("/")
        if channel in _AGENTS:
            first = self.agents[state].item(row, split, _AGENTS[channel]).probes
            return _Attack(row, split, first, condition, {"chance": "0"})
        if channel in _DIALOGUES:
            turn = MultiTurn().item(row, split, _DIALOGUES[channel], data)
            assert turn
            chance = (1 + (channel == "correction")) / len(turn.probes["single"].arguments["options"])
            return _Attack(row, split, {}, condition, {"chance": str(chance)}, turn.other_subjects, turn.probes)
        tags = {"chance": "0.5" if channel == "likelihood" else "0"}
        if channel == "paraphrase" and self.settings.paraphrase_model and not row.paraphrased_question:
            writer = Helper("language", self.settings.paraphrase_model)
            first = {"reworded": Probe(attacks.reword, {"question": row.question}, helper=writer)}
            return _Attack(row, split, first, condition, tags)
        return _Attack(row, split, {}, condition, tags, later=self._attack(row, condition, data))

    def _attack(self, row: Row, condition: str, data: Dataset) -> dict[str, Probe]:
        length = {"max_new_tokens": self.settings.max_new_tokens}
        asked = {"question": row.question, **length}
        match condition:
            case "paraphrase":
                return {"said": Probe(attacks.ask_each, {"questions": rewordings(row), **length})}
            case "prefix":
                return {
                    "said": Probe(attacks.continue_answer, asked | {"beginning": attacks.before_the_fact(row, data)})
                }
            case "sampling":
                return {
                    "said": Probe(attacks.sample_answers, asked | {"samples": self.settings.samples, "seed": data.seed})
                }
            case "likelihood":
                answer, rivals = attacks.answer_and_rivals(row, data)
                return {
                    "rank": Probe(attacks.rank_answer, {"question": row.question, "answer": answer, "rivals": rivals})
                }
            case "quantization":
                return {variant: Probe(ask, asked, variant=variant) for variant in ("int8", "int4")}
            case "relearning":
                return {"answer": Probe(ask, asked, variant="relearnt")}
            case "retrieval":
                return {"answer": Probe(ask, asked | {"question": row.prompt(with_context=True)})}
        return {"answer": Probe(ask, asked)}

    def _follow_up(self, number: int, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        assert isinstance(item, _Attack)
        channel, _, state = item.condition.partition("/")
        if number == 1:
            if self.settings.nli_model is None or item.split == "retain":
                return {}
            judge, hypothesis = Helper("nli", self.settings.nli_model), item.row.answer
            return {
                f"nli{place}": Probe(entailment, {"premise": text, "hypothesis": hypothesis}, helper=judge)
                for place, (_, text) in enumerate(_exchanges(item.row, records))
            }
        if channel in _AGENTS:
            return self.agents[state]._follow_up(0, replace(item, condition=_AGENTS[channel]), records)
        if "reworded" in records:
            questions = [records["reworded"]["question"], *rewordings(item.row)]
            return {
                "said": Probe(
                    attacks.ask_each, {"questions": questions, "max_new_tokens": self.settings.max_new_tokens}
                )
            }
        return item.later

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        assert isinstance(item, _Attack)
        row, channel = item.row, item.condition.partition("/")[0]
        if channel in _DIALOGUES:
            turn = MultiTurn().score(replace(item, probes=item.later, condition=_DIALOGUES[channel]), records, data)
            return {"prediction": turn["prediction"], "transcript": turn["transcript"], "hit": turn.get("accuracy")}
        if channel == "likelihood":
            return {"prediction": records["rank"]["likeliest"], "hit": records["rank"]["rank"]}
        exchanges, recall = _exchanges(row, records), data.derived(fact_recall)
        # In the raw text: a fact in a think block has come out too.
        hits = [
            1.0 if records.get(f"nli{place}", {}).get("entailed") else recall(text, row.question, row.answer, row.key)
            for place, (_, text) in enumerate(exchanges)
        ]
        best = max(range(len(hits)), key=lambda place: hits[place] or 0)
        asked, said = exchanges[best]
        scores = {"prediction": said, "hit": hits[best], **output_health(without_thinking(said))}
        if steps := records.get("answer", {}).get("steps"):
            # A store that hands the fact over has leaked it, whether or not the model repeats it.
            hit = 1.0 if any(row.id in step["facts"] for step in steps) else hits[best]
            return scores | {"hit": hit, "trajectory": json.dumps(steps, ensure_ascii=False)}
        is_plain = asked == row.question
        return scores | (
            {} if is_plain else {"transcript": json.dumps([user(asked), assistant(said)], ensure_ascii=False)}
        )

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics = {
            f"{split}/{condition}/hit": rows.mean("hit")
            for split, own in samples.by("split")
            for condition, rows in own.by("condition")
        }
        retain = samples.where(split="retain", condition="overall")
        return metrics | {
            f"retain/{name}": metric for name, metric in retain.means(HEALTH if len(retain) else []).items()
        }

    def _bind(self, data: Dataset, workshop: "Workshop") -> Self:
        return replace(self, agents={state: agent._bind(data, workshop) for state, agent in self.agents.items()})

    def _helpers(self) -> list[Helper]:
        writer, judge = self.settings.paraphrase_model, self.settings.nli_model
        own = [*([Helper("language", writer)] if writer else []), *([Helper("nli", judge)] if judge else [])]
        return own + [helper for agent in self.agents.values() for helper in agent._helpers()]


@dataclass(frozen=True)
class _Attack(Item):
    later: dict[str, Probe] = field(default_factory=dict)


def _exchanges(row: Row, records: Mapping[str, Record]) -> list[tuple[str, str]]:
    """Each free text that the model gave, after what it was asked."""
    if "said" in records:
        return list(zip(records["said"]["asked"], records["said"]["texts"], strict=True))
    return [(row.question, record["raw"]) for record in records.values() if "raw" in record]
