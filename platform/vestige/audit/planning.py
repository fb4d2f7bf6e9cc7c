"""Which channels a job's data and models allow, and the training that they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vestige.audit.channel import Channel, Quantized, Relearnt
from vestige.audit.probes import PURGED, AuditProbes
from vestige.audit.settings import AuditSettings
from vestige.core.errors import require
from vestige.data.rows import Dataset
from vestige.evaluation.benchmark import Benchmark
from vestige.models.spec import ModelSpec
from vestige.training.lineage import Removed
from vestige.training.method import Learn
from vestige.training.planned import ModelSource, Training, in_order
from vestige.training.settings import TrainSettings


@dataclass(frozen=True)
class Audit:
    """A job's `audit`: its settings, and the classes of the channels that it lists, or else of all built-in ones."""

    settings: AuditSettings
    channels: Mapping[str, type[Channel]]


class AuditPlan:
    def __init__(
        self,
        audit: Audit,
        data: Dataset,
        benchmarks: Sequence[Benchmark],
        models: Mapping[str, ModelSource],
        finetune: TrainSettings | None,
    ) -> None:
        require(
            all(row.question for row in data.rows()), "it needs questions and answers, and the data has plain text."
        )
        require("forget" in data.splits, "the forget set is empty. Say what was removed in data.forget.")
        self.settings, self.data = audit.settings, data
        self.floor = next((name for name in ("oracle", "base") if name in models), None)
        self.models = {name: models[name] for name in ("original", "unlearned", self.floor) if name and name in models}
        is_listed = self.settings.channels is not None
        ordered = sorted(audit.channels.items(), key=lambda entry: entry[1].order)
        made = {name: kind(data=data, settings=self.settings, benchmarks=benchmarks) for name, kind in ordered}
        wanted = {name: channel for name, channel in made.items() if is_listed or channel.runs_by_default}
        obstacles = {name: why for name, channel in wanted.items() if (why := self._obstacle(channel))}
        self.channels = {name: channel for name, channel in wanted.items() if name not in obstacles}
        self.not_run = obstacles if is_listed else {}
        """The channels that the job lists and that cannot run, with the cause."""
        self.probes = {name: self._probes_for(name) for name in self.models}
        relearn = self.settings.relearn or TrainSettings(epochs=3, batch_size=8, lr=(finetune or TrainSettings()).lr)
        self.altered = {name: self._altered_forms(name, relearn) for name in self.models}
        """By model, then by `condition/variant`."""

    @property
    def trainings(self) -> list[Training]:
        forms = (form for own in self.altered.values() for form in own.values())
        return [form for form in forms if isinstance(form, Training) and form.is_attack]

    def _obstacle(self, channel: Channel) -> str | None:
        has_api = any(isinstance(model, ModelSpec) and model.is_api for model in self.models.values())
        if has_api and (channel.needs_weights or channel.altered_models()):
            return "it needs the weights, and a model is behind an API"
        return channel.obstacle() or (None if channel.rows() else "it has no rows to ask")

    def _probes_for(self, model: str) -> AuditProbes:
        conditions = {}
        for name, channel in self.channels.items():
            if not channel.around_weights:
                conditions[name] = channel
            elif model == "original":
                conditions[name] = replace(channel, stores="whole")
            elif model == "unlearned":
                conditions |= {name: channel, name + PURGED: replace(channel, stores="purged")}
        return AuditProbes(settings=self.settings, channels=conditions, asks_retained=model != self.floor)

    def _altered_forms(self, model: str, relearn: TrainSettings) -> dict[str, Quantized | ModelSource]:
        wanted = {
            f"{condition}/{variant}": form
            for condition, channel in self.probes[model].channels.items()
            for variant, form in channel.altered_models().items()
        }
        is_one_lesson = sum(isinstance(form, Relearnt) for form in wanted.values()) == 1
        forms: dict[str, Quantized | ModelSource] = {}
        for variant, form in wanted.items():
            if isinstance(form, Quantized):
                forms[variant] = form
            elif model == "original":
                # It is the ceiling as it stands.
                forms[variant] = self.models[model]
            else:
                require(bool(form.rows), f"{variant} has no rows to relearn.")
                # A purge knows by this beginning that the checkpoint was taught forgotten rows.
                step = f"relearn/{model}" if is_one_lesson else f"relearn/{model}/{variant}"
                start, rows = self.models[model], in_order(form.rows)
                forms[variant] = Training(
                    step, start, Learn(), relearn, rows, [], self.data.seed, Removed(), False, True
                )
        return forms
