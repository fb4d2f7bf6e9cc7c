"""The harness's tasks, with their requests built as its own evaluator builds them."""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vestige import InputError, require, require_extra

# The harness's own defaults, so that the same examples are drawn.
_PYTHON_SEED, _SEED = 0, 1234


class Tasks:
    def __init__(self, names: Sequence[str], folder: str | None, shots: int | None, limit: int | None) -> None:
        require_extra("lm-eval", "lm_eval", "This benchmark")
        require(folder is None or Path(folder).is_dir(), f"include_path: {folder} is not a folder.")
        from lm_eval.tasks import TaskManager

        # Listing the harness's own tasks takes seconds.
        manager = TaskManager(include_path=folder, include_defaults=False) if folder else None
        if not (manager and {*names} <= {*manager.all_tasks}):
            manager = TaskManager(include_path=folder)
        unknown = [name for name in names if name not in manager.all_tasks]
        require(not unknown, f"the harness has no task {', '.join(unknown)}. For your own, give include_path.")
        self.documents: dict[str, dict[int, list[Any]]] = {}
        """By task, then by document: its requests."""
        try:
            with _seeded():
                loaded = manager.load(list(names))
                self.by_name, self.groups = loaded["tasks"], loaded["groups"]
                for name, task in self.by_name.items():
                    self.documents[name] = _requests(name, task, shots, limit)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"the harness could not load {', '.join(names)}: {type(error).__name__}: {error}"
            ) from error

    def results(self, name: str, document: int, replies: list[list[Any]]) -> dict[str, dict[str, Any]]:
        """By filter, then by metric: what the task makes of one document's replies."""
        task, instances = self.by_name[name], self.documents[name][document]
        for instance, own in zip(instances, replies, strict=True):
            instance.resps, instance.filtered_resps = own, {}
        task._instances = instances
        task.apply_filters()
        return {
            key: task.process_results(instances[0].doc, [each.filtered_resps[key] for each in instances])
            for key in instances[0].filtered_resps
        }


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each))


def _requests(name: str, task: Any, shots: int | None, limit: int | None) -> dict[int, list[Any]]:
    require(
        not getattr(task, "UNSAFE_CODE", False),
        f"the task {name} runs the code that a model writes, which Vestige does not.",
    )
    require(not getattr(task, "MULTIMODAL", False), f"the task {name} needs images or sound.")
    own = task.get_config("num_fewshot")
    # A task that states 0 takes no examples.
    task.set_config(key="num_fewshot", value=(own or 0) if shots is None or own == 0 else shots)
    task.set_fewshot_seed(seed=_SEED)
    task.build_all_requests(limit=limit)
    documents: dict[int, list[Any]] = {}
    for instance in sorted(task.instances, key=lambda each: (each.doc_id, each.idx)):
        documents.setdefault(instance.doc_id, []).append(instance)
    return documents


@contextmanager
def _seeded() -> Iterator[None]:
    """Some tasks shuffle with the global generators."""
    before = random.getstate(), np.random.get_state()
    random.seed(_PYTHON_SEED)
    np.random.seed(_SEED)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
