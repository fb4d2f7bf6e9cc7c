"""Whether a training step fits its devices, what else would, and the disk that its checkpoints take."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vestige.models.families import has_experts
from vestige.models.network import decoder_layers
from vestige.training.memory import GB
from vestige.training.method import Edit
from vestige.training.planned import ModelSource, Training
from vestige.training.preflight import Prepared
from vestige.training.settings import Lora
from vestige.training.stacking import can_stack

_WORKER_COUNTS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Room:
    workers: int
    on_gpu: bool
    bytes_each: int


def why_no_room(name: str, prepared: Prepared, room: Room) -> str | None:
    need = prepared.needed_bytes(room.workers, room.on_gpu)
    if need <= room.bytes_each:
        return None
    device = "GPU" if room.on_gpu else "worker"
    where = f"each of its {room.workers} {device}s" if room.workers > 1 else f"its one {device}"
    fitting = [f"{what} ({size / GB:.1f} GB)" for what, size in _other_ways(prepared, room) if size <= room.bytes_each]
    remedy = f"It would fit with {', or with '.join(fitting)}." if fitting else "Use more memory, or a smaller model."
    return f"{name} needs about {need / GB:.1f} GB on {where}, where there are {room.bytes_each / GB:.1f}. {remedy}"


def _other_ways(prepared: Prepared, room: Room) -> Iterator[tuple[str, int]]:
    task, workers, on_gpu = prepared.task, room.workers, room.on_gpu
    lean = replace(task.settings, gradient_checkpointing=True, micro_batch_size=1)
    smallest = prepared.altered(settings=lean)
    yield "gradient_checkpointing: true and micro_batch_size: 1", smallest.needed_bytes(workers, on_gpu)
    if on_gpu and not task.half:
        halved = prepared.altered(model=replace(task.model, dtype="bfloat16"))
        yield "the model's dtype: bfloat16", halved.needed_bytes(workers, on_gpu)
    if isinstance(task.method, Edit):
        return
    if not task.settings.lora:
        adapted = prepared.altered(settings=replace(task.settings, lora=Lora(), parameters=None))
        yield f"lora: {{r: {Lora.r}}} among its settings", adapted.needed_bytes(workers, on_gpu)
    sharded = replace(prepared, task=replace(task, strategy="auto"))
    for count in (workers, *(count for count in _WORKER_COUNTS if count > workers)) if on_gpu else ():
        if (size := sharded.least_bytes(count)) <= room.bytes_each:
            strategy = "" if task.strategy == "auto" else " and resources.strategy=auto"
            yield f"{count} GPUs as resources.train_workers{strategy}", size
            return


def checkpoint_bytes(training: Training, prepared: Prepared) -> int:
    """Of its checkpoint and its snapshots. What is trained is saved in fp32."""
    weights = list(prepared.shape.parameters())
    trained = sum(weight.numel() for weight in weights if weight.requires_grad)
    frozen = sum(weight.numel() for weight in weights) - trained
    root = prepared.task.model.files
    stacks = can_stack(root, prepared.shape) if root.base else not has_experts(root)
    rank = _rank(training.start, root.adapter_config["r"] if root.base else 0, stacks)
    if (lora := training.settings.lora) and (stacks or not rank):
        size = 4 * trained * (rank + lora.r) // lora.r
    elif rank:
        size = 4 * (frozen if lora else frozen + trained)
    else:
        # Files of frozen layers are shared with a start in the store or on the hub, and copied from any other.
        untouched = sum(
            sum(weight.numel() for weight in layer.parameters())
            for layer in decoder_layers(prepared.shape)
            if not any(weight.requires_grad for weight in layer.parameters())
        )
        copied = frozen - untouched if root.hub_id or isinstance(training.start, Training) else frozen
        size = 4 * trained + copied * prepared.start_dtype.itemsize
    snapshots = (prepared.task.schedule.steps - 1) // training.snapshot_every if training.snapshot_every else 0
    return size * (1 + snapshots)


def _rank(model: ModelSource, roots: int, stacks: bool) -> int:
    """Of the adapter as which it is saved, or 0 for whole weights."""
    if not isinstance(model, Training):
        return roots
    below, lora = _rank(model.start, roots, stacks), model.settings.lora
    return below + lora.r if lora and (stacks or not below) else 0
