"""The job files that come with Vestige."""

from pathlib import Path


def shipped_jobs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout keeps them at its top.
    folder = package / "_jobs" if (package / "_jobs").is_dir() else package.parents[1] / "jobs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
