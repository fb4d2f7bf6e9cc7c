"""Periodic checkpoints of the weights, the optimiser and the method. Any number of workers can read one."""

import shutil
import warnings
from dataclasses import fields

import torch
from torch import Tensor, nn

from vestige.core.errors import DISK_FULL, RunError, is_disk_full
from vestige.core.files import read_finished, write_json
from vestige.store.paths import StorePath
from vestige.training.method import Method
from vestige.training.workers import Worker

FORMAT = 1
_COMMIT = "progress.json"
_MOMENTS = ("exp_avg", "exp_avg_sq")


def save_progress(
    scratch: StorePath,
    weights: dict[str, nn.Parameter],
    optimizer: torch.optim.Optimizer,
    method: Method,
    curve: list[dict[str, float]],
    worker: Worker,
) -> None:
    import torch.distributed.checkpoint as dcp

    folder = scratch / f"step-{len(curve)}"
    updates = {
        name: int(optimizer.state[weight]["step"]) for name, weight in weights.items() if optimizer.state[weight]
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            dcp.save(_tensors(weights, optimizer), checkpoint_id=folder.path)
    except dcp.CheckpointException as failure:
        shutil.rmtree(folder.path, ignore_errors=True)
        # It is no Exception, and so would pass every handler.
        if any(is_disk_full(error) for error, _ in failure.failures.values()):
            raise RunError(DISK_FULL) from None
        raise RuntimeError(f"The progress could not be saved: {failure}") from None
    folder.push([*folder.path.glob(f"__{worker.rank}_*"), *([] if worker.rank else [folder.path / ".metadata"])])
    worker.gather(None)
    if worker.rank == 0:
        state = {field.name: getattr(method, field.name) for field in fields(method) if not field.init}
        write_json(scratch / _COMMIT, {"format": FORMAT, "updates": updates, "method": state, "curve": curve})
        for entry in scratch.entries():
            if entry.place.name.startswith("step-") and entry.place != folder:
                entry.place.remove()
    # No one starts the next checkpoint while the old ones are being removed.
    worker.gather(None)
    scratch.drop_copy()


def steps_saved(scratch: StorePath) -> int:
    progress = read_finished(scratch / _COMMIT, FORMAT, ["curve"])
    return len(progress["curve"]) if progress else 0


def restore(
    scratch: StorePath, weights: dict[str, nn.Parameter], optimizer: torch.optim.Optimizer, method: Method
) -> list[dict[str, float]]:
    """Returns the curve so far, which is empty if there is no checkpoint."""
    progress = read_finished(scratch / _COMMIT, FORMAT, ["updates", "method", "curve"])
    if progress is None:
        return []
    import torch.distributed.checkpoint as dcp

    for name, updates in progress["updates"].items():
        weight = weights[name]
        step = torch.tensor(float(updates), device=weight.device if optimizer.defaults["fused"] else "cpu")
        optimizer.state[weight] = {"step": step, **{moment: torch.zeros_like(weight) for moment in _MOMENTS}}
    folder = scratch / f"step-{len(progress['curve'])}"
    with warnings.catch_warnings(action="ignore"):
        dcp.load(_tensors(weights, optimizer), checkpoint_id=folder.fetch())
    vars(method).update(progress["method"])
    return list(progress["curve"])


def _tensors(weights: dict[str, nn.Parameter], optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    tensors = {name: weight.detach() for name, weight in weights.items()}
    for name, weight in weights.items():
        if state := optimizer.state[weight]:
            tensors |= {f"{name}:{moment}": state[moment] for moment in _MOMENTS}
    return tensors
