"""One worker's place among the others, and how a model is spread over them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from vestige.models.network import Network
from vestige.training.memory import Layout

T = TypeVar("T")


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int = 0
    count: int = 1
    """Above 1, the default process group must be running."""

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values = [value] * self.count
        dist.all_gather_object(values, value)
        return values


class _Root(nn.Module):
    """DDP and FSDP2 attach their work to one module's input and output, so a whole loss runs inside this one."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        return compute()


class ParallelModel:
    """A network placed on the workers' devices, with its trainable weights in fp32."""

    def __init__(
        self, network: Network, worker: Worker, layout: Layout, half: bool, holds_gradients: bool = False
    ) -> None:
        self.network = network
        self._defers = layout.sharded and holds_gradients
        self._autocast = half and not layout.sharded
        self._root: nn.Module = _Root(network.module)
        if layout.checkpointed:
            for layer in network.layers:
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
        if layout.sharded:
            _shard(self._root, network, worker, half)
            return
        self._root.to(worker.device)
        trainable = [weight for weight in self._root.parameters() if weight.requires_grad]
        # In bf16, most updates at a usual learning rate would round to nothing.
        for weight in trainable:
            weight.data = weight.data.float()
        if worker.count > 1 and trainable:
            self._root = DistributedDataParallel(
                self._root, broadcast_buffers=False, find_unused_parameters=True, gradient_as_bucket_view=True
            )

    def __call__(self, compute: Callable[[], Tensor]) -> Tensor:
        """Runs a function that uses the network. Every worker must call this equally often."""
        with self.autocast():
            result: Tensor = self._root(compute)
        return result

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self._autocast, cache_enabled=False)

    @contextmanager
    def accumulating(self, more_to_come: bool) -> Iterator[None]:
        """Gradients are exchanged once a step, unless they are sharded and there is no room to hold them whole."""
        if self._defers:
            self._root.set_requires_gradient_sync(not more_to_come)  # type: ignore[operator]
        waits = more_to_come and isinstance(self._root, DistributedDataParallel)
        with self._root.no_sync() if waits else nullcontext():  # type: ignore[operator]
            yield


def _shard(root: nn.Module, network: Network, worker: Worker, half: bool) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(worker.device.type, (worker.count,))
    policy = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32) if half else MixedPrecisionPolicy()
    # Layer by layer, so that no device or host ever holds the whole model in fp32.
    for part in [*network.layers, root]:
        for weight in part.parameters():
            if weight.dtype != torch.float32:
                weight.data = weight.data.float()
        fully_shard(part, mesh=mesh, mp_policy=policy, reshard_after_forward=True)


def whole(tensor: Any) -> Tensor:
    """A sharded tensor gathered from all workers, who must all ask; any other as it is."""
    gathered: Tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return gathered
