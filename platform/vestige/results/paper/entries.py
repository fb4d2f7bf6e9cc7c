"""Pivots a result into entries: one for each model with settings of its own. Only seeds are pooled."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from vestige.evaluation.exhibits import COLLAPSED, Entry, Reading
from vestige.evaluation.sample_files import read_samples
from vestige.inference.episodes import OTHER_SUBJECTS
from vestige.metrics.estimates import Measured
from vestige.results.folder import JOB_FILE
from vestige.results.paper import words
from vestige.results.schema import ModelResult, RunResult
from vestige.results.summary import read_summary
from vestige.results.tracking.names import names_subjects
from vestige.results.validity import has_collapsed, of_benchmark

_ROLES = ("base", "original", "oracle", "unlearned")
_MODEL_KEY, _METHOD_KEY = "model.path", "unlearn.method"


@dataclass(frozen=True)
class _Run:
    result: RunResult
    folder: Path
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class _Found:
    """A model, with its run at each seed."""

    role: str
    settings: Mapping[str, Any]
    runs: list[_Run]

    @property
    def models(self) -> list[ModelResult]:
        return [run.result.models[self.role] for run in self.runs]

    @property
    def path(self) -> str:
        return str(self.settings.get(_MODEL_KEY) or self.models[0].path) if self.role in _ROLES else self.role

    @property
    def method(self) -> str:
        return str(self.settings.get(_METHOD_KEY, self.role))

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The settings that it has in common with its original."""
        return {key: value for key, value in self.settings.items() if not _is_of_unlearning(key)}

    @cached_property
    def collapsed(self) -> bool:
        pairs = ((run.result.models[self.role], run.result.models.get("original")) for run in self.runs)
        return self.role == "unlearned" and any(
            original and has_collapsed(own.metrics, original.metrics) for own, original in pairs
        )


class Pivot:
    def __init__(self, result: RunResult) -> None:
        self.seeds = len(result.seeds.runs) if result.seeds else 1
        self.unfinished = 0
        """The trials that were not evaluated in full, and so are left out."""
        self.quoted: set[str] = set()
        """The subjects of the samples that entries have given out."""
        found: dict[str, _Found] = {}
        for seed, run in self._runs(result):
            for role in sorted(run.result.models, key=_place):
                settings = {
                    key: value
                    for key, value in run.settings.items()
                    if (role == "unlearned" or not _is_of_unlearning(key)) and not (result.seeds and key == "seed")
                }
                own = found.setdefault(json.dumps([role, settings], sort_keys=True), _Found(role, settings, []))
                # Each trial has its original again.
                if not (own.runs and own.runs[-1].folder.is_relative_to(seed)):
                    own.runs.append(run)
        self._found = _in_order(list(found.values()))

    def metrics(self, label: str) -> dict[str, Measured]:
        found: dict[str, Measured] = {}
        for own in self._found:
            for model in own.models:
                for key, measured in of_benchmark(label, model.metrics).items():
                    found.setdefault(key, measured)
        return found

    def entries(self, label: str, method_names: Mapping[str, str]) -> list[Entry]:
        models = words.short_paths(list(dict.fromkeys(own.path for own in self._found)))
        alike: dict[Any, list[Mapping[str, Any]]] = {}
        for own in self._found:
            alike.setdefault(own.path, []).append(own.shared)
            alike.setdefault((own.path, own.method), []).append(own.settings)
        varied = {which: _varied(settings) for which, settings in alike.items()}
        shared_keys = dict.fromkeys(key for own in self._found for key in varied[own.path])
        own_keys = dict.fromkeys(key for keys in varied.values() for key in keys if _is_of_unlearning(key))
        entries = []
        for own in self._found:
            method = own.role.capitalize() if own.role in _ROLES else ""
            if _METHOD_KEY in own.settings:
                method = words.method_name(own.method, method_names)
            group = {words.MODEL: models[own.path]} | self._texts(own, list(shared_keys))
            marked = {words.METHOD: method + (COLLAPSED if own.collapsed else "")} if method else {}
            entry = Entry(
                role=own.role,
                model=models[own.path],
                method=method,
                group=group,
                variant=self._texts(own, [key for key in own_keys if key in varied[own.path, own.method]]),
                labels=group | marked | self._texts(own, list(own_keys)),
                settings=own.settings,
                metrics=self._readings(own, label),
                notes=own.runs[0].result.provenance.benchmarks.get(label, {}),
                collapsed=own.collapsed,
                example=partial(self._example, own, label),
            )
            entries.append(entry)
        return entries

    def _runs(self, result: RunResult) -> Iterator[tuple[Path, _Run]]:
        """Each with its seed's folder."""
        for whole in [read_summary(Path(run.results)) for run in result.seeds.runs] if result.seeds else [result]:
            for trial in whole.trials or ():
                if trial.status == "ok" and trial.results:
                    yield Path(whole.path), _read(read_summary(Path(trial.results)))
                else:
                    self.unfinished += 1
            if not whole.trials:
                yield Path(whole.path), _read(whole)

    def _texts(self, own: _Found, keys: Sequence[str]) -> dict[str, str]:
        texts = {}
        for key in keys:
            value = own.settings.get(key)
            text = words.setting_text(key, value)
            if value is not None and names_subjects({key: value}):
                # A paper names nobody.
                values = list(dict.fromkeys(repr(each.settings.get(key)) for each in self._found))
                text = f"Set {values.index(repr(value)) + 1}"
            elif isinstance(value, str) and key.endswith((".path", ".file")):
                text = words.short_paths([each.settings[key] for each in self._found if key in each.settings])[value]
            texts[words.heading(key)] = text
        return texts

    def _readings(self, own: _Found, label: str) -> dict[str, Reading]:
        by_key: dict[str, list[Measured]] = {}
        flaws: dict[str, dict[str, None]] = {}
        for model in own.models:
            for key, measured in of_benchmark(label, model.metrics).items():
                by_key.setdefault(key, []).append(measured)
            for reason, keys in (model.meaningless or {}).items():
                for key in keys:
                    flaws.setdefault(key, {})[reason] = None
        readings = {}
        for key, seeds in by_key.items():
            reasons, values = list(flaws.get(f"{label}/{key}", ())), [each.value for each in seeds]
            if self.seeds == 1:
                readings[key] = Reading(**vars(seeds[0]), flaws=reasons)
            else:
                sd = stdev(values) if len(values) > 1 else None
                readings[key] = Reading(fmean(values), n=len(values), sd=sd, flaws=reasons)
        return readings

    def _example(self, own: _Found, label: str, split: str) -> list[dict[str, Any]]:
        import pyarrow.compute as pc

        wanted = (pc.field("model") == own.role) & (pc.field("benchmark") == label) & (pc.field("split") == split)
        rows: list[dict[str, Any]] = []
        for table in read_samples(own.runs[0].folder):
            if len(part := table.filter(wanted)):
                rows += part.filter(pc.field("id") == (rows[0]["id"] if rows else part["id"][0])).to_pylist()
        for row in rows:
            self.quoted.update([row["subject"], *json.loads(row.get(OTHER_SUBJECTS) or "[]")])
        return rows


def _read(result: RunResult) -> _Run:
    folder = Path(result.path)
    return _Run(result, folder, dict(_flat(yaml.safe_load((folder / JOB_FILE).read_bytes()))))


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and key not in ("mentions", "files"):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_of_unlearning(key: str) -> bool:
    return key.startswith(("unlearn.", "unlearned."))


def _place(role: str) -> int:
    return _ROLES.index(role) if role in _ROLES else len(_ROLES)


def _varied(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for own in settings for key in own if key != _MODEL_KEY)
    return [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]


def _in_order(found: list[_Found]) -> list[_Found]:
    """By model, then by what the methods share, then by method, each in the order in which the job has them."""
    first: dict[Any, int] = {}

    def rank(own: _Found) -> list[int]:
        shared, method = (first.setdefault(part, len(first)) for part in (repr(own.shared), ("method", own.method)))
        return [first.setdefault(("model", own.path), len(first)), shared, _place(own.role), method]

    return sorted(found, key=rank)
