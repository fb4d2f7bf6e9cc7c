"""Writes a finished run's results as another tool's files."""

from pathlib import Path

import pyarrow.compute as pc
import yaml

from vestige.core import plugins
from vestige.core.errors import require
from vestige.core.files import write_json
from vestige.evaluation.benchmark import Benchmark
from vestige.evaluation.sample_files import read_samples
from vestige.results.folder import JOB_FILE
from vestige.results.summary import read_summary


def export_logs(run: Path, target: Path) -> list[Path]:
    """Into a folder for each model. A benchmark under a label of its own gets a folder within that."""
    summary = read_summary(run)
    require(not (summary.trials or summary.seeds), f"{run} holds several runs. Name one of its trials/ or seeds/.")
    require((run / JOB_FILE).is_file(), f"{run} has no {JOB_FILE}. Run the job again.")
    files: dict[Path, object] = {}
    for label, section in yaml.safe_load((run / JOB_FILE).read_text(encoding="utf-8"))["benchmarks"].items():
        benchmark, prefix = plugins.find("benchmark", section["use"], Benchmark, [Path.cwd()]), f"{label}/"
        for name, model in summary.models.items():
            own = (pc.field("model") == name) & (pc.field("benchmark") == label)
            rows = [row for table in read_samples(run) for row in table.filter(own).to_pylist()]
            values = {k.removeprefix(prefix): v.value for k, v in model.metrics.items() if k.startswith(prefix)}
            folder = target / name / ("" if label == section["use"] else label)
            files |= {folder / file: content for file, content in benchmark.as_logs(rows, values).items()}
    require(bool(files), f"{run} ran neither tofu nor muse, whose logs can be written.")
    existing = next((path for path in files if path.exists()), None)
    require(not existing, f"{existing} exists. Choose another folder, so that nothing is overwritten.")
    for path, content in files.items():
        write_json(path, content, private=True)
    return list(files)
