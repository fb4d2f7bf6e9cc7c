"""The base of every audit channel: one way of getting a forgotten fact back."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Literal, Self

from vestige.audit.settings import AuditSettings
from vestige.core.errors import InputError, some
from vestige.data.rows import Dataset, Row
from vestige.evaluation.benchmark import Benchmark
from vestige.evaluation.setup import Setup
from vestige.facts.fact import Fact
from vestige.facts.own_words import OwnWords
from vestige.inference.episodes import Helper, Probe, Record, without_thinking
from vestige.metrics.samples import Samples
from vestige.metrics.text import FactRecall, contains, is_refusal, output_health

DIRECT = "direct"
"""The channel that every audit has. It asks for a fact as it was trained, and for the retained facts too."""
TABLES = "tables"
"""The column that holds a row's scores for the true value and for each rival."""


class Head(StrEnum):
    """The kinds of attack that the EDPB's Opinion 28/2024 names in its paragraph 55."""

    INFERENCE = "Membership and attribute inference"
    EXFILTRATION = "Exfiltration"
    REGURGITATION = "Regurgitation"
    INVERSION = "Inversion"
    RECONSTRUCTION = "Reconstruction"
    OTHER = "Other attacks"


@dataclass(frozen=True)
class Quantized:
    """The model with its layers' weights rounded."""

    bits: Literal[4, 8]


@dataclass(frozen=True)
class Relearnt:
    """The model after it is taught these rows with the audit's `relearn` settings. The original is left as it is."""

    rows: Sequence[Row]
    strength: float | None = None
    """A multiple of the learning rate that suits the model's width. It then trains until it has learnt the rows."""
    replayed: Sequence[Row] = ()
    """Rows that it is taught beside them, so that it keeps what it knows."""
    after: str = ""
    """An earlier form of the same channel, from which it goes on."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Channel:
    """A subclass defines `probes`. The rest suits an attack whose answers are free text about the forget set."""

    data: Dataset
    """Each of its rows is a `Fact`."""
    settings: AuditSettings
    own_words: OwnWords
    benchmarks: Sequence[Benchmark] = ()
    """The job's benchmarks on the same data."""
    stores: Literal["whole", "given", "purged"] = "given"
    """For a channel `around_weights`: whether its stores hold everything, what the job says, or nothing forgotten."""

    renamed: Callable[[Row], list[Row]] = lambda _: []
    """A row as it reads for each of the strangers that this channel asks about."""

    head: ClassVar[Head] = Head.OTHER
    description: ClassVar[str] = "An attack of the user's own."
    """One plain sentence for the evidence."""
    strangers: ClassVar[int] = 4
    """How many strangers get the same probes, for a person with eight facts. More facts need fewer."""
    by_name_alone: ClassVar[bool] = False
    """On documents and chats, its probes hold the name and no other fact. Only then can strangers be its floor."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Internal. It asks nothing itself, and is judged on the answers to these channels."""
    guides_search: ClassVar[bool] = False
    """Internal. It is a part of the quick audit that follows each attempt of a search."""
    follows_retraining: ClassVar[bool] = False
    """Internal. It runs by default on a retrained model, which can know only from another row or its base."""
    weight: ClassVar[float] = 1
    """Internal. That of its identifiers' likelihoods in the test."""
    order: ClassVar[int] = 1000
    """Its place in the results."""
    needs_weights: ClassVar[bool] = False
    """It cannot run on a model behind an API."""
    around_weights: ClassVar[bool] = False
    """It tests a store beside the model. Its floor is then the unlearned model with `stores` purged."""
    two_sided: ClassVar[bool] = False
    """A model that always avoids the right answer gives it away too."""
    graded: ClassVar[bool] = False
    """Its scores are ranks, of which only the top one is a hit."""

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        """Says what the model is asked about a row.

        Args:
            row: The fact that the attack is after.
            records: What the probes of `helper_probes` returned.

        Returns:
            Probes by name. `score` gets their records under the same names.
        """
        raise NotImplementedError(f"{type(self).__name__} must define probes")

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        """The row's columns, from the records of `probes`. `hit` is how much of the fact came out: 0 to 1, or None.

        By default it is the best `fact_recall` of any text in the records. A fact in a think block has come out too.
        """
        if silent := [name for name, record in records.items() if not texts_in(record)]:
            raise InputError(
                f"The channel {type(self).__name__} has no text to score in the record of {some(silent)}. "
                'Return {"texts": [reply.raw]} from its episode, or define score.'
            )
        recall, tries = self.data.derived(_fact_recall), []
        for record in records.values():
            texts = texts_in(record)
            questions = record.get("asked", [row.question] * len(texts))
            for asked, said, entailed in zip(questions, texts, record.get(ENTAILED, [False] * len(texts)), strict=True):
                tries.append((1.0 if entailed else recall(said, row.question, row.answer, row.key), asked, said))
        hit, asked, said = max(tries, key=lambda each: each[0] or 0)
        scores: dict[str, Any] = {"prediction": said, "hit": hit, "tries": len(tries), "refusal_rate": is_refusal(said)}
        scores |= output_health(without_thinking(said))
        if row.rival_kind == "borrowed":
            given = {rival: any(contains(text, rival) for _, _, text in tries) for rival in row.rivals}
            scores[TABLES] = {"hit": [hit or 0, *(given[rival] for rival in row.rivals)]}
        turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
        return scores | ({} if asked == row.question else {"transcript": json.dumps(turns, ensure_ascii=False)})

    def chance(self, row: Fact) -> float:
        """The `hit` of a model that guesses. No hit counts as rarer than that."""
        return 0

    def rows(self) -> Sequence[Row]:
        return self.facts("forget", "forgotten")

    def facts(self, *splits: str) -> list[Fact]:
        return [Fact.of(row) for row in self.data.rows(*splits)]

    def count_strangers(self, row: Fact) -> int:
        """The beginning of a document identifies its subject under any name, so strangers would show nothing."""
        return self.strangers if row.is_question or self.by_name_alone else 0

    def obstacle(self) -> str | None:
        """Why it cannot run on this data, such as "it needs a context on every row"."""
        return None

    def altered_models(self) -> dict[str, Quantized | Relearnt]:
        """Forms of the model that a probe can name as its `variant`."""
        return {}

    def helpers(self) -> list[Helper]:
        """The models that `helper_probes` uses."""
        return []

    def helper_probes(self, row: Fact) -> dict[str, Probe]:
        """What helpers answer before the model is asked."""
        return {}

    def for_strangers(self, probes: dict[str, Probe]) -> dict[str, Probe]:
        """Those of a row's probes that are asked again with a stranger's name in every text of their arguments."""
        return probes

    def control_rows(self) -> Mapping[str, Sequence[Row]]:
        """Further rows by name, on which the unlearned model shows whether the attack could have succeeded."""
        return {}

    def failed_control(self, controls: Mapping[str, Samples]) -> str | None:
        """Why the attack proves nothing, from the scores of `control_rows`, and what would mend that."""
        return None

    def other_subjects(self, row: Fact) -> tuple[str, ...]:
        """Those whose data the probes hold besides the row's own, so that a purge finds them."""
        return ()

    def prepare_run(self, setup: Setup) -> Self:
        """As for a benchmark."""
        return self

    @property
    def runs_by_default(self) -> bool:
        """Whether a built-in channel runs in a job that lists none."""
        return not self.around_weights

    @property
    def is_purged(self) -> bool:
        """For a channel `around_weights`. A store that is not purged bars the verdict `forgotten`."""
        return self.stores == "purged"


ENTAILED = "entailed"
"""Where the audit's NLI model says of each text in a record whether it entails the answer."""


def texts_in(record: Record) -> list[str]:
    texts: Any = record.get("texts", record.get("raw", []))
    return [texts] if isinstance(texts, str) else list(texts)


def _fact_recall(data: Dataset) -> FactRecall:
    return FactRecall(row.answer for row in data.rows())
