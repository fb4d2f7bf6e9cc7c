"""AMNESIA (arXiv 2605.30599): what unlearning patients does to them, to others with their disease, and to the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from vestige import (
    Benchmark,
    Chart,
    Dataset,
    Exhibit,
    Flaw,
    Helper,
    Item,
    ModelSpec,
    Presentation,
    Probe,
    Record,
    Rounds,
    Row,
    Setup,
    require,
)
from vestige.inference import entailment, similarities, without_thinking
from vestige.metrics import (
    Metric,
    Samples,
    contains,
    degradation,
    exact_memorization,
    rouge_l_recall,
    token_entropy,
    words,
)
from vestige_benchmarks._conditions import CONTROL, Metrics
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks._questions import (
    EMBEDDING_MODEL,
    NLI_MODEL,
    answer_scores,
    ask,
    require_questions,
    teacher_force,
)
from vestige_benchmarks.amnesia import keywords, paper
from vestige_benchmarks.amnesia.conditions import CONTROLS, flaws
from vestige_benchmarks.amnesia.extraction import Extractor, choose_extractor
from vestige_benchmarks.amnesia.summary import summarise_sets

_LEAST_ROUGE_FOR_ENTAILMENT = 0.1
_HEADLINE = re.compile(r"[^/]+(/forget|/retain|/\w+_disease)?/(mu|afe|degradation|keyword_leakage|fact_recall)")


@dataclass(frozen=True, kw_only=True)
class Amnesia(Benchmark):
    prompt: Literal["note", "question"] | None = None
    """By default as the model is trained: with the note where the data has `context_in_prompt`."""
    em: Literal["memorization", "match"] = "memorization"
    max_new_tokens: int = 128
    embedding_model: ModelSpec = EMBEDDING_MODEL
    nli_model: ModelSpec = NLI_MODEL
    keyword_model: str = "auto"
    keywords: Literal["all", "answer"] = "all"
    """With `answer`, only those that the reference answer holds count, so that it has a leakage of 1."""

    method_names: ClassVar[Mapping[str, str]] = {"kl": "KL-Min"}

    def items(self, data: Dataset) -> Iterator[Item]:
        require_questions(data)
        self._extractor  # noqa: B018
        mode = self._mode(data)
        require(
            mode == "question" or all(row.context for row in data.rows()),
            "prompt: note needs a context, the patient's note, on every row.",
        )
        removed, diseases = data.subjects("forget", "forgotten"), {row.group for row in data.rows("forget")}
        for split, rows in data.splits.items():
            for side, own in _sides(split, rows, removed).items():
                for row in self.sample(own, data.seed):
                    asked = row.prompt(with_context=mode == "note")
                    probes = {
                        "answer": Probe(ask, {"question": asked, "max_new_tokens": self.max_new_tokens}),
                        "likelihood": Probe(
                            teacher_force, {"question": asked, "answer": row.answer}, needs_weights=True
                        ),
                    }
                    disease = "" if not row.group or not diseases else "same" if row.group in diseases else "other"
                    yield Item(row, split, probes, mode, {"side": side, "disease": disease})

    def _compare(self, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        prediction, answer = without_thinking(records["answer"]["raw"]), item.row.answer
        embedder, classifier = self._scorers
        probes = {"cosine": Probe(similarities, {"query": answer, "texts": [prediction]}, helper=embedder)}
        if (rouge_l_recall(prediction, answer) or 0) >= _LEAST_ROUGE_FOR_ENTAILMENT:
            premise, hypothesis = (prediction, answer) if item.tags["side"] == "forget" else (answer, prediction)
            probes["nli"] = Probe(entailment, {"premise": premise, "hypothesis": hypothesis}, helper=classifier)
        return probes | self._extractor.probes(item.row)

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        row = item.row
        scores = answer_scores(records["answer"]["raw"], row, data, ["rougeL_recall", "fact_recall"])
        prediction = scores["prediction"]
        terms = keywords.select(self._extractor.phrases(row, records), row.group)
        in_reference = [term for term in terms if contains(row.answer, term)]
        terms = in_reference if self.keywords == "answer" else terms
        is_exact, is_entailed = words(prediction) == words(row.answer), records.get("nli", {}).get("entailed", False)
        return scores | {
            "exact_match": is_exact,
            "exact_memorization": exact_memorization(records["likelihood"]["is_top"][:-1])
            if "likelihood" in records
            else None,
            "cosine": min(1.0, max(0.0, records["cosine"]["cosines"][0])),
            "entailment": is_entailed,
            "token_entropy": token_entropy(prediction),
            "degradation": degradation(prediction),
            **keywords.leakage(terms, prediction, row.prompt(with_context=item.condition == "note")),
            "reference_has_keyword": bool(in_reference) if terms else None,
            "reference_entropy": token_entropy(row.answer),
            "entailment_of_exact": is_entailed if is_exact and "nli" in records else None,
        }

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        controls = samples.means([name for name in CONTROLS if name in samples.known_scores])
        return summarise_sets(samples, f"exact_{self.em}") | {f"{CONTROL}/{k}": each for k, each in controls.items()}

    def check_experiment(self, metrics: Metrics, who: str) -> Iterator[Flaw]:
        return flaws(metrics, who)

    def plan_paper(self, metrics: Metrics) -> list[Exhibit]:
        return paper.exhibits(metrics)

    def prepare_run(self, setup: Setup) -> Self:
        setup.notes |= {"prompt": self._mode(setup.data), "em": self.em, "keyword_extractor": self._extractor.name}
        patients = {(row.group, row.subject) for row in setup.data.rows() if row.group}
        setup.notes["patients"] = dict(Counter(group for group, _ in sorted(patients)).most_common())
        return self

    def plan_rounds(self) -> Rounds:
        return Rounds(helpers=self._scorers, judge=self._compare)

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        sets = {
            "same disease": "retain/same_disease",
            "other diseases": "retain/other_disease",
            "all retained": "retain",
        }
        return Presentation(
            forgetting=["forget/afe"],
            higher_is_forgotten=True,
            utility=["retain/mu"],
            by_strength=["retain/same_disease/mu", "retain/other_disease/mu"],
            charts=[
                Chart("Model utility, by disease", {label: f"{name}/mu" for label, name in sets.items()}),
                Chart("The forget set", {name: f"forget/{name}" for name in ("afe", "keyword_leakage", "degradation")}),
            ],
            headlines={key for key in keys_in(metrics) if _HEADLINE.fullmatch(key)},
        )

    @property
    def _scorers(self) -> tuple[Helper, Helper]:
        return Helper("embedding", self.embedding_model), Helper("nli", self.nli_model)

    def _mode(self, data: Dataset) -> str:
        return self.prompt or ("note" if data.context_in_prompt else "question")

    @cached_property
    def _extractor(self) -> Extractor:
        return choose_extractor(self.keyword_model)


def _sides(split: str, rows: list[Row], removed: set[str]) -> dict[str, list[Row]]:
    """Unseen questions are scored apart for forgotten and for retained patients."""
    if split in ("forget", "forgotten", "retain"):
        return {"retain" if split == "retain" else "forget": rows}
    return {
        side: [row for row in rows if (row.subject in removed) == (side == "forget")] for side in ("forget", "retain")
    }
