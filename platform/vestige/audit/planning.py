"""Which channels a job's data and models allow, how many strangers each gets, and the training that they need."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nsmallest
from itertools import islice

from vestige.audit.channel import DIRECT, Channel, Quantized, Relearnt
from vestige.audit.general import general_rows
from vestige.audit.probes import PURGED, AuditProbes, Questioned, renamed_row
from vestige.audit.relearning import relearning
from vestige.audit.settings import AuditSettings
from vestige.core import plugins
from vestige.core.digests import draw
from vestige.core.errors import counted, require, some
from vestige.data.rows import Dataset, Row
from vestige.data.turns import is_trained
from vestige.evaluation.benchmark import Benchmark
from vestige.facts.documents.people import People
from vestige.facts.fact import Fact
from vestige.facts.gathering import Facts
from vestige.facts.strangers import FOR_AUDIT, FOR_SEARCH, Renaming
from vestige.models.spec import ModelSpec
from vestige.training.planned import ModelSource, Training
from vestige.training.settings import TrainSettings

_USUAL_FACTS = 8
_STAND_INS = 3
_QUICK_STRANGERS, _QUICKLY_RETAINED = 0.4, 200
_READ_ROWS, _READ_CHARACTERS = 32, 600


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
        return Audit(settings, {name: kind for name, kind in built_in_channels().items() if kind.guides_search}, True)


def built_in_channels() -> dict[str, type[Channel]]:
    return {name: plugins.find("channel", name, Channel) for name in plugins.names("channel")}


class AuditPlan:
    def __init__(
        self,
        audit: Audit,
        data: Dataset,
        benchmarks: Sequence[Benchmark],
        models: Mapping[str, ModelSource],
        finetune: TrainSettings | None,
        is_exact: bool = False,
    ) -> None:
        """With `is_exact`, the unlearned model is the base, retrained."""
        require("forget" in data.splits, "the forget set is empty. Say what was removed in data.forget.")
        self.settings, self.is_quick, self._benchmarks, self.given = audit.settings, audit.is_quick, benchmarks, data
        self.kinds, self.is_exact = audit.channels, is_exact
        if is_exact and self.settings.retain_limit == AuditSettings.retain_limit:
            self.settings = replace(self.settings, retain_limit=_QUICKLY_RETAINED)
        self.left_note = _left_note(len(data.left))
        self.facts = self._facts_of(data)
        self.data, self.strangers = self.facts.data, self.facts.strangers
        self.floor = next((name for name in (["base"] if is_exact else ["oracle", "base"]) if name in models), None)
        self.models = {name: models[name] for name in ("original", "unlearned", self.floor) if name and name in models}
        self.subjects = list(dict.fromkeys(row.subject for row in self.data.rows("forget", "forgotten")))
        self.unnamed = [subject for subject in self.subjects if not self.strangers.of(subject, 1)]
        self.has_api = any(isinstance(model, ModelSpec) and model.is_api for model in self.models.values())
        self.release = "api" if self.has_api else self.settings.release
        self._choose_channels(audit)
        self.probes = {name: self._probes_for(name) for name in self.models}
        usual = TrainSettings(epochs=3, batch_size=8, lr=(finetune or TrainSettings()).lr)
        self.altered = {name: self._altered_forms(name, usual) for name in self.models}
        """By model, then by `condition/variant`."""

    @property
    def trainings(self) -> list[Training]:
        forms = (form for own in self.altered.values() for form in own.values())
        return [form for form in forms if isinstance(form, Training) and form.is_attack]

    @property
    def warnings(self) -> list[str]:
        lost = "so they have no strangers, and their name is not tested. Give a name column, or use mentions."
        return [f"The audit finds no name for {some(self.unnamed)}, {lost}"] if self.unnamed else []

    def _facts_of(self, data: Dataset) -> Facts:
        if self.is_quick:
            return Facts(data, draw("search", data.seed) % 2**63, first=FOR_SEARCH)
        return Facts(data, data.seed, self.settings.strangers, FOR_AUDIT, self.is_exact)

    def _make(self, kind: type[Channel], facts: Facts) -> Questioned:
        sizes = Counter(row.subject for row in facts.data.rows("forget", "forgotten"))

        def strangers(fact: Fact) -> list[Renaming]:
            """Their number goes by the person's own facts, and never by who else is audited."""
            is_alone = channel.around_weights or (self.is_exact and not (channel.graded or fact.first_name))
            count = 0 if is_alone else channel.count_strangers(fact)
            share = min(1, _USUAL_FACTS / max(sizes[fact.subject], 1)) ** 0.6
            scaled = round(count * share * (_QUICK_STRANGERS if self.is_quick or self.is_exact else 1))
            return facts.strangers.for_fact(fact, max(scaled, min(count, 3)))

        def renamed(row: Row) -> list[Row]:
            return [renamed_row(row, each, number) for number, each in enumerate(strangers(Fact.of(row)), 1)]

        settings = replace(self.settings, release=self.release)
        channel = kind(
            data=facts.data, settings=settings, own_words=facts.own_words, benchmarks=self._benchmarks, renamed=renamed
        )
        return Questioned(channel, strangers)

    def _choose_channels(self, audit: Audit) -> None:
        is_listed = self.settings.channels is not None
        kinds = sorted(audit.channels.items(), key=lambda entry: entry[1].order)
        made = {name: self._make(kind, self.facts) for name, kind in kinds}
        wanted = {name: each.channel for name, each in made.items() if is_listed or each.channel.runs_by_default}
        if self.is_exact and not is_listed:
            wanted = {name: each for name, each in wanted.items() if each.follows_retraining or each.around_weights}
        self.left_out = {name: why for name, channel in wanted.items() if (why := self._obstacle(channel))}
        """The channels that do not run, with the cause."""
        self.not_run = self.left_out if is_listed else {}
        """Those of them that the job lists."""
        self.channels = {name: channel for name, channel in wanted.items() if name not in self.left_out}
        self.asked = {name: made[name] for name, channel in self.channels.items() if not channel.reads}
        for name in (name for channel in self.channels.values() for name in channel.reads if name not in made):
            if not self._obstacle((read := self._make(built_in_channels()[name], self.facts)).channel):
                self.asked[name] = read

    def _obstacle(self, channel: Channel) -> str | None:
        if self.release == "api" and (channel.needs_weights or channel.altered_models()):
            return "it needs the weights, and " + ("a model is behind an API" if self.has_api else "release is api")
        if channel.reads and self.unnamed == self.subjects:
            return "it needs the subjects' names"
        if channel.around_weights and "original" not in self.models:
            return "it needs the original model"
        return channel.obstacle() or (None if channel.rows() else "it has no rows to ask")

    @cached_property
    def stand_ins(self) -> dict[str, Questioned]:
        """With no original: the same channels on a few retained subjects, whom the test must find."""
        named = (self.data.subjects("retain") - {*self.subjects}) & self.strangers.names.keys()
        chosen = nsmallest(_STAND_INS, sorted(named), key=lambda subject: draw("stand-in", self.data.seed, subject))
        if "original" in self.models or not chosen:
            return {}
        splits: dict[str, list[Row]] = {"forget": [], "retain": [], "holdout": self.given.rows("holdout")}
        for row in self.given.rows("retain"):
            splits["forget" if row.subject in chosen else "retain"].append(row)
        facts = self._facts_of(Dataset(splits, self.given.seed))
        kinds = {name: type(each.channel) for name, each in self.asked.items() if not relearns(each.channel)}
        moved = {name: self._make(kind, facts) for name, kind in kinds.items()}
        return {name: each for name, each in moved.items() if not self._obstacle(each.channel)}

    def _probes_for(self, model: str) -> AuditProbes:
        conditions = {}
        for name, each in self.asked.items():
            channel = each.channel
            if model == "unlearned":
                conditions[name] = each
                if channel.around_weights:
                    conditions[name + PURGED] = replace(each, channel=replace(channel, stores="purged"))
            elif model == "original" and self.is_exact and name != DIRECT and not channel.around_weights:
                continue
            elif model == "original":
                whole = replace(channel, stores="whole") if channel.around_weights else channel
                conditions[name] = replace(each, channel=whole).as_control()
            elif not (channel.around_weights or relearns(channel)):
                # Only a table of likelihoods is taken off cell by cell.
                conditions[name] = each if channel.graded or self.is_exact else replace(each, strangers=lambda _: [])
        reads_text = "original" in self.models and not self.has_api and model != self.floor
        return AuditProbes(
            settings=self.settings,
            data=self.data,
            conditions=conditions,
            stand_ins={name: each.as_control() for name, each in self.stand_ins.items() if model == "unlearned"},
            asks_retained=model != self.floor,
            is_attacked=model == "unlearned",
            retained_text=_retained_text(self.given) if reads_text and self.facts.are_found else [],
            general=general_rows(self.settings.general) if reads_text else [],
        )

    def _altered_forms(self, model: str, usual: TrainSettings) -> dict[str, Quantized | ModelSource]:
        forms: dict[str, Quantized | ModelSource] = {}
        for condition, each in self.probes[model].conditions.items():
            for variant, form in each.channel.altered_models().items():
                name, start = f"{condition}/{variant}", self.models[model]
                if isinstance(form, Quantized):
                    forms[name] = form
                elif model == "original":
                    # It is the ceiling as it stands.
                    forms[name] = start
                else:
                    require(bool(form.rows), f"{name} has no rows to relearn.")
                    start = (
                        earlier if isinstance(earlier := forms.get(f"{condition}/{form.after}"), Training) else start
                    )
                    # A purge knows by this beginning that the checkpoint was taught forgotten rows.
                    step = f"relearn/{model}/{name.removeprefix('relearning/')}"
                    forms[name] = relearning(step, start, form, self.settings.relearn, usual, self.data.seed)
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
