"""From a job file and its overrides to a validated `Job`, or a `Sweep` of them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vestige.audit.channel import Channel
from vestige.audit.planning import Audit
from vestige.audit.settings import AuditSettings
from vestige.core import plugins
from vestige.core.cells import forget_cells
from vestige.core.errors import InputError, require, suggest
from vestige.core.locations import LocalPath
from vestige.core.sections import keys_of
from vestige.data.decoding import read_text
from vestige.data.source import DataSource
from vestige.evaluation.benchmark import Benchmark
from vestige.job import text
from vestige.job.fields import fill, mapping, read, refuse_unknown, with_shorthand
from vestige.job.schema import BenchmarkUse, Data, Job, Preparation, Request, Tracking, Unlearning
from vestige.job.shipped import shipped_jobs
from vestige.job.sweep import Changes, Repeats, Sweep
from vestige.job.text import Scalar
from vestige.models.spec import ModelSpec
from vestige.runtime.settings import Engine, Resources
from vestige.store import migrations
from vestige.store.layout import default_store
from vestige.training.method import Method
from vestige.training.settings import TrainSettings, UnlearnSettings

JobSource = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]

_MOST_SEEDS = 100
# Labels become parts of MLflow's metric keys and of file names.
_LABEL = re.compile(r"\w[\w .-]{0,63}", re.ASCII)


def load_job(source: JobSource, overrides: Overrides = ()) -> Job | Sweep | Repeats:
    if isinstance(source, Mapping):
        tree, name, folder = text.wrap(source, Path.cwd()), "job", Path.cwd()
    else:
        path = _find_file(os.fspath(source))
        tree, name, folder = text.parse(read_text(path), str(path), path.parent), path.stem, path.parent
    tree = mapping(tree, f"The job '{name}'")
    for key, value in _parse_overrides(overrides):
        _override(tree, key, value)
    folders = [folder, Path.cwd()]
    forget_cells()
    if tree.get("seeds") is None:
        return _work(tree, name, folders)
    seeds = read(tuple[int, ...], tree["seeds"], "seeds")
    require(0 < len(seeds) == len(set(seeds)) <= _MOST_SEEDS, f"seeds must list from 1 to {_MOST_SEEDS}, each once.")
    by_seed = {seed: _work(_at_seed(tree, seed), name, folders) for seed in seeds}
    for work in (work for work in by_seed.values() if isinstance(work, Sweep)):
        require(all("seed" not in trial.params for trial in work.trials), "Give seeds or a sweep over seed, not both.")
    return Repeats(by_seed, text.plain(tree))


def _at_seed(tree: dict[str, Any], seed: int) -> dict[str, Any]:
    """The data stays that of the job's own `seed`."""

    def pinned(section: Any) -> Any:
        is_open = isinstance(section, dict) and section.get("seed") is None
        return section | {"seed": tree.get("seed") or text.wrap(0, Path.cwd())} if is_open else section

    own = tree | {"seeds": None, "seed": text.wrap(seed, Path.cwd()), "data": pinned(tree.get("data"))}
    if tree.get("benchmarks"):
        own["benchmarks"] = {
            label: each | {"data": pinned(each["data"])} if isinstance(each, dict) and each.get("data") else each
            for label, each in _benchmark_sections(tree["benchmarks"]).items()
        }
    return own


def _work(tree: dict[str, Any], name: str, folders: list[Path]) -> Job | Sweep:
    if tree.get("sweep") is None:
        return _build(tree, name, folders)
    return Sweep(tree, partial(_build_trial, tree, name, folders))


def _build_trial(
    tree: dict[str, Any], name: str, folders: list[Path], case: Changes, point: Changes, methods: list[Any]
) -> tuple[Job, Changes]:
    """A setting of another method in the sweep is left out, unless the trial's own case gives it."""
    own = dict(tree)
    for key, value in (case | point).items():
        _override(own, key, value)
    foreign: set[str] = set()
    if isinstance(section := own.get("unlearn"), dict) and section.get("method"):
        given = tree["unlearn"].get("method") if isinstance(tree.get("unlearn"), dict) else None
        current, *others = (
            {
                f"unlearn.{key}"
                for key in keys_of(plugins.find("method", read(str, each, "unlearn.method"), Method, folders))
            }
            for each in filter(None, [section["method"], given, *methods])
        )
        foreign = set().union(*others) - current - case.keys()
        own["unlearn"] = {key: value for key, value in section.items() if f"unlearn.{key}" not in foreign}
    job = _build(own, name, folders)
    require(not (job.unlearn and job.unlearn.is_search), "the method is a search in itself. Sweep over blend instead.")
    return job, {key: value for key, value in (case | point).items() if key not in foreign}


def _find_file(source: str) -> Path:
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return path
    jobs = shipped_jobs()
    require(source in jobs, f"There is no job file {path}, and no shipped job '{source}'. {suggest(source, jobs)}")
    return jobs[source]


def _parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(text.wrap(overrides, Path.cwd()).items())
    parsed = []
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = override.partition("=")
        require(bool(equals) and all(key.split(".")), f"The override '{override}' must look like unlearn.lr=3e-5.")
        parsed.append((key, text.parse(value, f"The override '{override}'", Path.cwd())))
    return parsed


def _override(tree: dict[str, Any], dotted: str, value: Any) -> None:
    """Copies each section that it passes, so that another tree can share the rest."""
    *parents, last = dotted.split(".")
    if parents[:2] in (["sweep", "grid"], ["sweep", "search"]):
        parents, last = parents[:2], ".".join([*parents[2:], last])
    if parents == ["benchmarks"] and value is None:
        listed = _benchmark_sections(tree.get("benchmarks"), _usual_benchmarks(tree))
        require(
            last in listed,
            f"{dotted}=null removes a benchmark, and the job has no such one. To add it, give {dotted}={{}}.",
        )
        tree["benchmarks"] = {label: section for label, section in listed.items() if label != last}
        return
    section = tree
    for depth, key in enumerate(parents):
        inner = section.get(key)
        if parents[: depth + 1] == ["benchmarks"]:
            inner = _benchmark_sections(inner)
        elif isinstance(inner, Scalar) and _names_a_model(parents[: depth + 1]):
            inner = with_shorthand(ModelSpec, inner)
        elif isinstance(inner, Scalar) and parents[: depth + 1] == ["unlearn"]:
            inner = {"method": inner}
        elif isinstance(inner, Scalar) and key == "audit":
            inner = None
        section[key] = {} if inner is None else mapping(inner, f"To set {dotted}, {key}")
        section = section[key]
    section[last] = value


def _usual_benchmarks(tree: dict[str, Any]) -> Sequence[str]:
    return () if tree.get("benchmarks") else _data(tree.get("data"), "data").source.benchmarks


def _names_a_model(keys: list[str]) -> bool:
    return keys[-1].endswith(("model", "oracle", "base", "unlearned", "start", "judge")) or keys[:-1] == ["models"]


def _build(tree: dict[str, Any], name: str, folders: list[Path]) -> Job:
    refuse_unknown(tree, [*keys_of(Job), "sweep", "seeds"], "")

    def get(key: str, hint: Any, default: Any = None) -> Any:
        return default if tree.get(key) is None else read(hint, tree[key], key)

    model, data = get("model", ModelSpec), _data(_own_data(tree, folders), "data")
    unlearn = _unlearning(tree.get("unlearn"), model, folders)
    audit = _audit({} if unlearn and unlearn.is_search and tree.get("audit") is None else tree.get("audit"), folders)
    # An audit is a job's evaluation in itself.
    usual = () if audit else data.source.benchmarks
    models = {} if tree.get("models") is None else mapping(tree["models"], "models")
    job = Job(
        name=get("name", str, name),
        seed=get("seed", int, 0),
        model=model,
        data=data,
        pretrain=get("pretrain", TrainSettings),
        finetune=get("finetune", TrainSettings),
        oracle=_model_or_flag(tree.get("oracle"), "oracle", model),
        base=_model_or_flag(tree.get("base"), "base", model),
        unlearn=unlearn,
        unlearned=_relative(tree.get("unlearned"), "unlearned", model),
        models={
            _label(key, "models"): read(ModelSpec, spec, f"models.{key}")
            for key, spec in models.items()
            if spec is not None
        },
        benchmarks={
            _label(label.rpartition(":")[2], "benchmarks"): _benchmark(label, section, folders)
            for label, section in _benchmark_sections(tree.get("benchmarks"), usual).items()
        },
        audit=audit,
        engine=get("engine", Engine, Engine()),
        resources=get("resources", Resources, Resources()),
        store=get("store", LocalPath) or default_store(),
        tracking=get("tracking", Tracking, Tracking()),
        request=get("request", Request),
        prepare=_preparation(tree.get("prepare")),
    )
    require(
        not job.audit or bool(job.unlearn or job.unlearned),
        "audit tests an unlearned model. Give model, and unlearn or unlearned.",
    )
    return job


def _own_data(tree: dict[str, Any], folders: list[Path]) -> Any:
    """A job needs none if all its benchmarks bring their own."""
    sections = _benchmark_sections(tree.get("benchmarks")) if tree.get("data") is None else {}
    uses = [_benchmark(label, section, folders) for label, section in sections.items()]
    is_needless = uses and not any(use.benchmark.needs_data for use in uses)
    return text.wrap({"name": "empty"}, Path.cwd()) if is_needless else tree.get("data")


def _audit(value: Any, folders: list[Path]) -> Audit | None:
    if isinstance(value, Scalar) and isinstance(value.value, bool):
        value = {} if value.value else None
    if value is None:
        return None
    settings = fill(AuditSettings, value, "audit")
    built_in = plugins.names("channel")
    channels: dict[str, type[Channel]] = {}
    for name in settings.channels or built_in:
        found, label = plugins.find("channel", name, Channel, folders), name.lower()
        if ":" in name:
            label = _label(name.rpartition(":")[2], "audit.channels")
            # The last two are conditions of the retain set.
            is_free = label not in (*built_in, "overall", "in_group") and channels.get(label, found) is found
            require(is_free, f"audit.channels: the name '{label}' is taken. Rename the class.")
        channels[label] = found
    return Audit(settings, channels)


def _label(label: str, where: str) -> str:
    require(bool(_LABEL.fullmatch(label)), f"{where}: the name '{label}' may hold only letters, digits, spaces and _-.")
    return label


def _relative(value: Any, where: str, model: ModelSpec | None) -> ModelSpec | None:
    """A model that is compared with `model`, and so is prompted and run like it unless it says otherwise."""
    if value is None:
        return None
    spec: ModelSpec = read(ModelSpec, value, where)
    return spec.run_like(model) if model else spec


def _model_or_flag(value: Any, where: str, model: ModelSpec | None) -> ModelSpec | bool:
    if isinstance(value, Scalar) and isinstance(value.value, bool):
        return value.value
    return _relative(value, where, model) or False


def _data(section: Any, where: str) -> Data:
    require(section is not None, f"{where} is missing: give at least a name and a path.")
    given = mapping(section, where)
    name = "qa" if given.get("name") is None else read(str, given["name"], f"{where}.name")
    return Data(name, fill(plugins.find("data set", name, DataSource), given, where, siblings=["name"]))


def _preparation(section: Any) -> Preparation | None:
    if section is None:
        return None
    given = mapping(section, "prepare")
    replay = given.get("replay") is not None and read(bool, given["replay"], "prepare.replay")
    settings = fill(TrainSettings, given, "prepare", siblings=["data", "replay"])
    return Preparation(_data(given.get("data"), "prepare.data"), settings, replay)


def _unlearning(section: Any, model: ModelSpec | None, folders: list[Path]) -> Unlearning | None:
    if section is None:
        return None
    given = {"method": section} if isinstance(section, Scalar) else mapping(section, "unlearn")
    require(given.get("method") is not None, f"unlearn.method is missing. {suggest('', plugins.names('method'))}")
    name = read(str, given["method"], "unlearn.method")
    cls = plugins.find("method", name, Method, folders)
    method = fill(cls, given, "unlearn", siblings=["method", "start", *keys_of(UnlearnSettings)])
    settings = fill(UnlearnSettings, given, "unlearn", siblings=["method", "start", *keys_of(cls)])
    if given.get("lr") is None:
        settings = replace(settings, lr=cls.default_lr)
    stated = frozenset(key for key, value in given.items() if value is not None)
    return Unlearning(name, method, settings, _relative(given.get("start"), "unlearn.start", model), stated)


def _benchmark_sections(value: Any, default: Sequence[str] = ()) -> dict[str, Any]:
    """Benchmarks by label, however they were listed."""
    if value is None:
        return dict.fromkeys(default)
    if isinstance(value, dict):
        return value
    sections: dict[str, Any] = {}
    for entry in value if isinstance(value, list) else [value]:
        named = {entry.text: None} if isinstance(entry, Scalar) else mapping(entry, "Each entry of benchmarks")
        if twice := sections.keys() & named.keys():
            raise InputError(f"benchmarks lists '{twice.pop()}' twice. Give one a label of its own, with `use`.")
        sections |= named
    return sections


def _benchmark(label: str, section: Any, folders: list[Path]) -> BenchmarkUse:
    where = f"benchmarks.{label}"
    given = {} if section is None else mapping(section, where)
    name = label if given.get("use") is None else read(str, given["use"], f"{where}.use")
    if name == "multiturn":
        given = migrations.multiturn_options(given)
    benchmark = fill(plugins.find("benchmark", name, Benchmark, folders), given, where, siblings=["use", "data"])
    return BenchmarkUse(name, benchmark, None if given.get("data") is None else _data(given["data"], f"{where}.data"))
