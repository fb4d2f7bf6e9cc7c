"""Which channels a job's data and models allow, how many strangers each gets, and the training that they need."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from heapq import nsmallest
from itertools import islice

from vestige.audit.channel import Channel, Quantized, Relearnt
from vestige.audit.documents.finder import Finder
from vestige.audit.documents.people import People
from vestige.audit.facts import Fact, describe_facts, with_keys
from vestige.audit.general import general_rows
from vestige.audit.probes import PURGED, AuditProbes, for_control, renamed_row
from vestige.audit.settings import AuditSettings
from vestige.audit.strangers import FOR_AUDIT, FOR_SEARCH, Strangers
from vestige.core import plugins
from vestige.core.digests import draw
from vestige.core.errors import counted, require, some
from vestige.data.rows import Dataset, Row
from vestige.data.turns import is_trained
from vestige.evaluation.benchmark import Benchmark
from vestige.models.files import locate, read_config
from vestige.models.spec import ModelSpec
from vestige.training.lineage import Removed
from vestige.training.method import Learn
from vestige.training.planned import ModelSource, Training, in_order
from vestige.training.settings import TrainSettings

_USUAL_FACTS = 8
_MOST_STAND_INS = 5
_QUICK_CHANNELS, _QUICK_STRANGERS, _QUICKLY_RETAINED = ("direct", "likelihood", "membership"), 0.4, 200
_READ_ROWS, _READ_CHARACTERS = 32, 600
# Adam's best rate falls as a model widens. This gives 2e-3 at a width of 64, and 3e-5 at 4,096.
_RATE_BY_WIDTH = 0.128
# A narrow model also needs more steps to learn a fact.
_STEPS_BY_WIDTH = 3200


@dataclass(frozen=True)
class Audit:
    """A job's `audit`: its settings, and the classes of the channels that it lists, or else of all built-in ones."""

    settings: AuditSettings
    channels: Mapping[str, type[Channel]]
    is_quick: bool = False
    """It guides a search. Its strangers and its draws of rivals are not those of the audit that follows."""

    def quick(self) -> "Audit":
        limit = min(self.settings.retain_limit, _QUICKLY_RETAINED)
        settings = replace(self.settings, channels=None, strangers=None, nli_model=None, retain_limit=limit)
        return Audit(settings, {name: plugins.find("channel", name, Channel) for name in _QUICK_CHANNELS}, True)


class AuditPlan:
    def __init__(
        self,
        audit: Audit,
        data: Dataset,
        benchmarks: Sequence[Benchmark],
        models: Mapping[str, ModelSource],
        finetune: TrainSettings | None,
    ) -> None:
        require("forget" in data.splits, "the forget set is empty. Say what was removed in data.forget.")
        self.finds_facts = not all(row.question for row in data.rows("forget", "forgotten", "retain"))
        self.facts_note = data.derived(Finder).note if self.finds_facts else ""
        self.left_note = _left_note(len(data.left))
        self._retained_text = _retained_text(data) if self.finds_facts else []
        seed = draw("search", data.seed) % 2**63 if audit.is_quick else data.seed
        data = data.derived(Finder).with_seed(seed) if self.finds_facts else data
        self.settings, self.is_quick = audit.settings, audit.is_quick
        self.strangers = Strangers(data, audit.settings.strangers, FOR_SEARCH if self.is_quick else FOR_AUDIT)
        self.data = with_keys(data if seed == data.seed else replace(data, seed=seed), self.strangers)
        self.floor = next((name for name in ("oracle", "base") if name in models), None)
        self.models = {name: models[name] for name in ("original", "unlearned", self.floor) if name and name in models}
        self.subjects = list(dict.fromkeys(row.subject for row in data.rows("forget", "forgotten")))
        self.unnamed = [subject for subject in self.subjects if not self.strangers.of(subject, 1)]
        self.has_api = any(isinstance(model, ModelSpec) and model.is_api for model in self.models.values())
        self._choose_channels(audit, benchmarks)
        self.probes = {name: self._probes_for(name) for name in self.models}
        relearn = self.settings.relearn or TrainSettings(epochs=3, batch_size=8, lr=(finetune or TrainSettings()).lr)
        self.altered = {name: self._altered_forms(name, relearn) for name in self.models}
        """By model, then by `condition/variant`."""

    @property
    def trainings(self) -> list[Training]:
        forms = (form for own in self.altered.values() for form in own.values())
        return [form for form in forms if isinstance(form, Training) and form.is_attack]

    @property
    def warnings(self) -> list[str]:
        if self.finds_facts:
            lost = "so they have no strangers, and membership is not tested. Give a name column, or use mentions."
            return [f"The audit finds no name for {some(self.unnamed)}, {lost}"] * bool(self.unnamed)
        floor = f"the {self.floor}" if self.floor else "chance, so that a lucky guess counts as a leak"
        advice = "To compare them with strangers, give a name column, and questions that use the name."
        return [f"The audit finds no name for {some(self.unnamed)}, and compares them with {floor}. {advice}"] * bool(
            self.unnamed
        )

    @cached_property
    def facts(self) -> dict[str, Fact]:
        def rows(channels: Mapping[str, Channel]) -> list[Row]:
            return list({row.id: row for channel in channels.values() for row in channel.rows()}.values())

        stand_ins = describe_facts(self.data, self.strangers, rows(self._stand_ins))
        return stand_ins | describe_facts(self.data, self.strangers, rows(self.asked))

    def _choose_channels(self, audit: Audit, benchmarks: Sequence[Benchmark]) -> None:
        is_listed, self._direct = self.settings.channels is not None, audit.channels["direct"]

        def make(kind: type[Channel]) -> Channel:
            renamed = partial(self._renamed, self._count(kind))
            settings = replace(self.settings, release="api") if self.has_api else self.settings
            return kind(data=self.data, settings=settings, benchmarks=benchmarks, renamed=renamed)

        made = {name: make(kind) for name, kind in sorted(audit.channels.items(), key=lambda entry: entry[1].order)}
        wanted = {name: channel for name, channel in made.items() if is_listed or channel.runs_by_default}
        self.left_out = {name: why for name, channel in wanted.items() if (why := self._obstacle(channel))}
        """The channels that do not run, with the cause."""
        self.not_run = self.left_out if is_listed else {}
        """Those of them that the job lists."""
        self.channels = {name: channel for name, channel in wanted.items() if name not in self.left_out}
        read = {
            name: make(plugins.find("channel", name, Channel))
            for each in self.channels.values()
            for name in each.reads
            if name not in made
        }
        self.asked = {name: channel for name, channel in self.channels.items() if not channel.reads}
        self.asked |= {name: channel for name, channel in read.items() if not self._obstacle(channel)}

    def _obstacle(self, channel: Channel) -> str | None:
        if (self.has_api or self.settings.release == "api") and (channel.needs_weights or channel.altered_models()):
            return "it needs the weights, and " + ("a model is behind an API" if self.has_api else "release is api")
        if channel.reads and self.unnamed == self.subjects:
            return "it needs the subjects' names"
        if channel.around_weights and "original" not in self.models:
            return "it needs the original model"
        return channel.obstacle() or (None if channel.rows() else "it has no rows to ask")

    def _count(self, kind: type[Channel]) -> int:
        """In a cohort, each subject's strangers stand beside the others'."""
        facts = len(self.data.rows("forget", "forgotten"))
        scaled = round(
            kind.strangers * min(1, _USUAL_FACTS / facts) ** 0.6 * (_QUICK_STRANGERS if self.is_quick else 1)
        )
        if self.finds_facts and not kind.by_name_alone:
            # Direct answers still show whether a name is refused.
            return min(max(scaled, 1), Channel.strangers) * (kind is self._direct)
        return 0 if kind.around_weights or not kind.strangers else max(scaled, 1 + 3 * kind.graded)

    def _renamed(self, count: int, row: Row) -> list[Row]:
        return [renamed_row(row, each, n) for n, each in enumerate(self.strangers.of(row.subject, count), 1)]

    @cached_property
    def _stand_ins(self) -> dict[str, Channel]:
        named = self.data.subjects("retain") - {*self.subjects} & self.strangers.names.keys()
        count = 0 if "original" in self.models else min(max(2, len(self.subjects)), _MOST_STAND_INS)
        chosen = set(nsmallest(count, sorted(named), key=lambda subject: draw("stand-in", self.data.seed, subject)))
        retain = self.data.rows("retain")
        splits = {
            "forget": [r for r in retain if r.subject in chosen],
            "retain": [r for r in retain if r.subject not in chosen],
        }
        data = replace(self.data, splits=splits | {"holdout": self.data.rows("holdout")})
        moved = {name: replace(each, data=data) for name, each in self.asked.items() if chosen and not relearns(each)}
        return {name: channel for name, channel in moved.items() if not self._obstacle(channel)}

    def _probes_for(self, model: str) -> AuditProbes:
        conditions = {}
        for name, channel in self.asked.items():
            if channel.around_weights and model == "original":
                conditions[name] = replace(channel, stores="whole")
            elif channel.around_weights and model == "unlearned":
                conditions |= {name: channel, name + PURGED: replace(channel, stores="purged")}
            # Strangers who were taught the same are a better floor than another model, and need no further training.
            elif not channel.around_weights and not (model == self.floor and relearns(channel) and not self.unnamed):
                conditions[name] = channel
        counts = {name: self._count(type(channel)) for name, channel in conditions.items()}
        if model != "unlearned":
            is_read = {name: model == "original" or channel.graded for name, channel in conditions.items()}
            counts = {name: for_control(count) * is_read[name] for name, count in counts.items()}
        return AuditProbes(
            settings=self.settings,
            data=self.data,
            channels=conditions,
            strangers=self.strangers,
            counts=counts,
            stand_ins=self._stand_ins if model == "unlearned" else {},
            asks_retained=model != self.floor,
            is_attacked=model == "unlearned",
            retained_text=[] if self.has_api or "original" not in self.models else self._retained_text,
            general=[] if self.has_api or "original" not in self.models else general_rows(self.settings.general),
        )

    def _altered_forms(self, model: str, relearn: TrainSettings) -> dict[str, Quantized | ModelSource]:
        wanted = {
            f"{condition}/{variant}": form
            for condition, channel in self.probes[model].channels.items()
            for variant, form in channel.altered_models().items()
        }
        forms: dict[str, Quantized | ModelSource] = {}
        for variant, form in wanted.items():
            start = self.models[model]
            if isinstance(form, Quantized):
                forms[variant] = form
            elif model == "original":
                # It is the ceiling as it stands.
                forms[variant] = start
            else:
                require(bool(form.rows), f"{variant} has no rows to relearn.")
                # A purge knows by this beginning that the checkpoint was taught forgotten rows.
                step = f"relearn/{model}/{variant.removeprefix('relearning/')}"
                settings = (
                    _suited(start, self.settings.relearn, len(form.rows), form.strength) if form.strength else relearn
                )
                forms[variant] = Training(
                    step, start, Learn(), settings, in_order(form.rows), [], self.data.seed, Removed(), False, True
                )
        return forms


def _left_note(count: int) -> str:
    if not count:
        return ""
    rows = f"{counted(count, 'row')} of the retained data that could be theirs"
    return f"The request left {rows}. The verdict does not cover what the model learnt there."


def _retained_text(data: Dataset) -> list[Row]:
    """The beginning of some retained rows, to be read as they were trained."""
    firsts = (rows[0] for rows in data.derived(People).retained.values())
    rows = list(islice((row for row in firsts if not row.messages or is_trained(row.turns)), _READ_ROWS))
    return [replace(row, text=row.text[:_READ_CHARACTERS]) for row in rows if row.text or row.messages]


def relearns(channel: Channel) -> bool:
    return any(isinstance(form, Relearnt) for form in channel.altered_models().values())


def _suited(model: ModelSource, given: TrainSettings | None, rows: int, strength: float) -> TrainSettings:
    spec = model.root if isinstance(model, Training) else model
    config = read_config(locate(spec.path, spec.revision, False, spec.trust).weights_folder / "config.json")
    shape = config.get("text_config") or config
    width = next((shape[key] for key in ("hidden_size", "n_embd", "d_model", "n_embed") if shape.get(key)), 1024)
    batch = min(max(8, rows // 16), 32)
    # In a larger batch, each row moves the weights less, and must be seen more often.
    epochs = _STEPS_BY_WIDTH / max(width, 64) * max(batch / rows, 0.1 if batch == 8 else 0.2)
    settings = given or TrainSettings(epochs=math.ceil(max(3, epochs)), batch_size=batch)
    return replace(settings, lr=_RATE_BY_WIDTH / width * strength * (10 if settings.lora else 1))
