"""What answers probes: a model on a backend. Its outcomes are stored under its key."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Protocol

from vestige.core.digests import digest
from vestige.inference.backends.api import ApiModel
from vestige.inference.backends.choice import open_backend
from vestige.inference.backends.driver import Driver
from vestige.inference.episodes import Outcome, Probe
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.spec import UNTRUSTED

Answer = Callable[[Iterable[Probe]], Iterator[tuple[Probe, Outcome]]]


class Runner(Protocol):
    @property
    def key(self) -> str:
        """A digest of all that changes its outcomes."""

    @property
    def backend(self) -> str: ...

    def load(self, gpus: int, batch_size: int | None) -> Answer: ...


@dataclass(frozen=True)
class LocalModel:
    model: Model
    backend: str

    @cached_property
    def key(self) -> str:
        return digest(self.model.identity, self.backend)

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "path": model.files.path,
            "digest": model.digest,
            "dtype": model.dtype,
            "prompt_format": model.prompt_format(),
            **({} if model.files.trust == UNTRUSTED else {"trust": asdict(model.files.trust)}),
        }

    def runner_for(self, probe: Probe) -> "LocalModel":
        return self._on_torch if probe.whole_distribution else self

    @cached_property
    def _on_torch(self) -> "LocalModel":
        return LocalModel(self.model, "torch")

    def load(self, gpus: int, batch_size: int | None) -> Answer:
        return Driver(open_backend(self.backend, self.model, gpus, batch_size), Renderer.of(self.model)).run


Evaluated = LocalModel | ApiModel
