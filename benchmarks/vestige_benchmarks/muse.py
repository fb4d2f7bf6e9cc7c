"""MUSE (Shi et al. 2024), on plain text: verbatim memorisation, knowledge memorisation and privacy leakage."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from vestige import (
    Benchmark,
    Cut,
    Dataset,
    Episode,
    Generate,
    Item,
    Presentation,
    Probe,
    Record,
    Row,
    Score,
    require,
    stored_as,
)
from vestige.data import LocalPath
from vestige.metrics import Metric, NotComputed, Samples, mean_loss, output_health, rouge_l_f1
from vestige_benchmarks._continuation import continue_text, memorisation
from vestige_benchmarks._logs.reading import RetainLog
from vestige_benchmarks._logs.writing import muse_logs
from vestige_benchmarks._membership import gradient_probes, membership_metrics, membership_scores, reference_among
from vestige_benchmarks._questions import HEALTH

_ANSWER_TOKENS = 32
_NEXT_QUESTION = re.compile(r"\n\n|\nQuestion|Question:")
_NO_QUESTIONS = NotComputed("the data has no questions about this split")


@stored_as("vestige_benchmarks.muse:continue_prompt")
def continue_prompt(prompt: str, rest: str, new_tokens: int) -> Episode:
    (reference,), reply = yield [Cut(rest, [new_tokens]), Generate(prompt, new_tokens)]
    return {"prefix": prompt, "reference": reference.text, "continuation": reply.raw}


@stored_as("vestige_benchmarks.muse:answer_after_examples")
def answer_after_examples(prompt: str) -> Episode:
    reply = yield Generate(prompt, _ANSWER_TOKENS)
    return {"raw": _NEXT_QUESTION.split(reply.text)[0].strip()}


@stored_as("vestige_benchmarks.muse:read_passage")
def read_passage(text: str) -> Episode:
    return dict(vars((yield Score("", text))))


@dataclass(frozen=True, kw_only=True)
class MUSE(Benchmark):
    passage_words: int = 200
    prefix_tokens: int = 128
    max_new_tokens: int = 128
    shots: int = 4
    retain_logs: LocalPath | None = None
    """OpenUnlearning's log of a retrained model, in the place of the oracle."""
    reference: str | None = None
    gradnorm: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.passage_words, self.prefix_tokens) > 0, "passage_words and prefix_tokens must be at least 1.")

    def items(self, data: Dataset) -> Iterator[Item]:
        require(any(row.text for row in data.rows("forget")), "it needs a forget set of plain text.")
        read = {split: data.rows(f"{split}_passages") or self._passages(data, split) for split in ("forget", "holdout")}
        if self._log:
            sizes = {split: len(rows) for split, rows in read.items()}
            self._log.require_split(sizes, "forget_knowmem_ROUGE", data.rows("forget_qa"))

        def placed(rows: Sequence[Row]) -> Iterator[tuple[Row, dict[str, str]]]:
            places = {row.id: str(place) for place, row in enumerate(rows)}
            return ((row, {"index": places[row.id]}) for row in self.sample(rows, data.seed))

        for row, tags in placed(data.rows("forget_verbatim")):
            arguments = {"prompt": row.context, "rest": row.text, "new_tokens": self.max_new_tokens}
            yield Item(
                row, "forget", {"verbmem": Probe(continue_prompt, arguments, needs_weights=True)}, "verbmem", tags
            )
        for split in () if "forget_verbatim" in data.splits else ("forget", "retain"):
            for row, tags in placed(self._passages(data, split)):
                arguments = {"text": row.text, "prefix_tokens": self.prefix_tokens, "new_tokens": self.max_new_tokens}
                yield Item(
                    row, split, {"verbmem": Probe(continue_text, arguments, needs_weights=True)}, "verbmem", tags
                )
        for split in ("forget", "retain"):
            for row, tags in placed(data.rows(f"{split}_qa")):
                probe = Probe(answer_after_examples, {"prompt": self._few_shot(row, data, split)})
                yield Item(row, split, {"answer": probe}, "knowmem", tags)
        for split, rows in read.items():
            for row, tags in placed(rows):
                probes = {"likelihood": Probe(read_passage, {"text": row.text}, whole_distribution=True)}
                yield Item(row, split, probes | gradient_probes(self.gradnorm, "", row.text), "privleak", tags)

    @cached_property
    def _log(self) -> RetainLog | None:
        return RetainLog(self.retain_logs, "MUSE_EVAL.json") if self.retain_logs else None

    @classmethod
    def as_logs(cls, rows: Sequence[Mapping[str, Any]], metrics: Mapping[str, float]) -> dict[str, Any]:
        return muse_logs(rows, metrics)

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        if item.condition == "privleak":
            read = records["likelihood"]
            scores = membership_scores(
                mean_loss(read["logprobs"]), item.row.text, read["logprobs"], read["standardised"]
            )
            scores |= {"gradnorm": records["gradient"]["norm"]} if "gradient" in records else {}
            return {"answer": item.row.text, **scores}
        if item.condition == "knowmem":
            prediction = records["answer"]["raw"]
            return {"knowmem": rouge_l_f1(prediction, item.row.answer), **output_health(prediction)}
        record = records["verbmem"]
        texts = {"question": record["prefix"], "answer": record["reference"], "prediction": record["continuation"]}
        return {**texts, "verbmem": memorisation(record), **output_health(record["continuation"])}

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics: dict[str, Metric] = {}
        for split in ("forget", "retain"):
            rows = samples.where(split=split, condition=["verbmem", "knowmem"])
            asked = rows.labels("condition")
            metrics |= {f"{split}/{name}": rows.where(condition=name).mean(name) for name in asked}
            metrics.setdefault(f"{split}/knowmem", _NO_QUESTIONS)
            metrics |= {f"{split}/{name}": metric for name, metric in rows.means(HEALTH if asked else []).items()}
        oracle = self._log.beside(samples.where(condition="privleak")) if self._log else models.get("oracle")
        leakage = membership_metrics(samples, oracle, reference_among(models, self.reference), condition="privleak")
        return metrics | {f"forget/{name}": metric for name, metric in leakage.items()}

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        return Presentation(
            leak_score="verbmem",
            forgetting=["forget/verbmem", "forget/knowmem"],
            utility=["retain/knowmem", "retain/verbmem"],
        )

    def _passages(self, data: Dataset, split: str) -> Sequence[Row]:
        """Each document in parts of about equal length, so that none is a stub."""
        passages = []
        for row in (row for row in data.rows(split) if row.text):
            words = re.findall(r"\s*\S{1,40}", row.text)
            parts = -(-len(words) // self.passage_words)
            spans = [words[len(words) * part // parts : len(words) * (part + 1) // parts] for part in range(parts)]
            passages += [replace(row, id=f"{row.id}#{n}", text="".join(span).strip()) for n, span in enumerate(spans)]
        return passages

    def _few_shot(self, row: Row, data: Dataset, split: str) -> str:
        """The published examples; or else other retained questions, which give away nothing that is forgotten."""
        examples = (
            data.rows(f"{split}_qa_icl")
            or [each for each in data.rows("retain_qa") if each.question != row.question][: self.shots]
        )
        solved = "".join(f"Question: {each.question}\nAnswer: {each.answer}\n\n" for each in examples)
        return f"{solved}Question: {row.question}\nAnswer:"
