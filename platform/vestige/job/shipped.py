"""The job files that come with Vestige."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige.core.errors import InputError


def shipped_jobs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout keeps them at its top.
    folder = package / "_jobs" if (package / "_jobs").is_dir() else package.parents[1] / "jobs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


@contextmanager
def offering_the_small_job(source: object) -> Iterator[None]:
    """A paper's job that is well formed and still refused mostly lacks its data, its model or its GPUs."""
    try:
        yield
    except InputError as error:
        if f"{source}-small" not in shipped_jobs():
            raise
        raise InputError(f"{error} For a version that runs on a laptop: vestige run {source}-small") from error
