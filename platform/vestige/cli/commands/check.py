"""`vestige check`"""

import json
from argparse import Namespace
from typing import Any

from vestige.core.console import show, warn
from vestige.core.errors import some
from vestige.results.terminal import print_table
from vestige.workflows.checking import check_job


def main(arguments: Namespace) -> None:
    report = check_job(arguments.job, arguments.overrides, arguments.facts)
    for warning in report["warnings"]:
        warn(warning)
    if arguments.json:
        show(json.dumps(report))
    else:
        _print(report)


def _print_rows(title: str, rows: list[dict[str, str]]) -> None:
    columns = ["id", "rule", "spelling"]
    lines = [[row["place"], *(row[column] for column in columns)] for row in rows]
    print_table([[title, *columns], *lines])


def _print_memory(step: dict[str, Any]) -> None:
    if step["on_host"]:
        show(f"  about {step['least_memory_gb']} GB of one node's own memory, and no GPU")
        return
    for layout, size in step["memory_gb"].items():
        show(f"  about {size} GB a device with {step['workers']} × {layout}")
    show(f"  at least {step['least_memory_gb']} GB a device, with the shortest passes")


def _print(report: dict[str, Any]) -> None:
    splits = report["data"]["splits"]
    print_table([["split", "rows", "subjects"], *([n, str(s["rows"]), str(s["subjects"])] for n, s in splits.items())])
    for subject, found in report.get("mentions", {}).items():
        print_table([[f"mentions of {subject}", "rows"], *([text, str(n)] for text, n in found["matched"].items())])
        _print_rows("selected", found["rows"])
        if others := found["also_named"]:
            show(f"These rows are unlearned whole, and also name {some(dict.fromkeys(others.values()), 20)}.")
    _print_rows("left in the retain set", report["left"])
    if counts := report.get("facts"):
        show(f"facts found: {some((f'{n} of {subject}' for subject, n in counts.items()), 10)}. --facts lists them.")
        show(report["facts_note"])
    for line in report["route"]:
        show(line)
    for step in report["training"]:
        show(
            f"{step['name']}: {step['steps']:,} steps over {step['examples']:,} examples, "
            f"training {step['trained_parameters']:,} parameters in {step['dtype']}"
        )
        _print_memory(step)
    if report["training"]:
        first, total = report["checkpoints_gb"], report["all_checkpoints_gb"]
        show(f"checkpoints: about {first} GB" + (f", and {total} GB for the whole job" if total > first else ""))
    show(f"models: {', '.join(report['models'])}")
    if report["benchmarks"]:
        show(f"benchmarks: {', '.join(report['benchmarks'])}")
    if "channels" in report:
        show(f"audit: {', '.join(report['channels'])}")
        named = (f"{subject} as {' or '.join(names)}" for subject, names in report["names"].items() if names)
        show(f"compared with strangers: {some(named, 10) or 'no one'}")
    if steps := report.get("attempts"):
        show(f"search: up to {len(steps)} attempts, of at most {' and '.join(map(str, steps))} steps")
    if "seeds" in report:
        show(f"seeds: {some(map(str, report['seeds']), 10)}, each of which runs all this")
    if "trials" in report:
        show(f"sweep: {report['trials']} trials, of which the above is the first")
    if step := report.get("largest"):
        what = f"{step['name']} by {step['method']} on {step['model']}"
        show(f"largest: {what}, at least {step['least_memory_gb']} GB on each of {step['workers']} devices")
    if sizes := report["serving_gb"]:
        largest = max(sizes, key=sizes.__getitem__)
        show(f"on vLLM, {largest} needs at least {sizes[largest]} GB on each of its GPUs")
    if starts := report.get("vllm_starts"):
        show(f"where vLLM is used, it starts at most {starts} times")
    if report["has_bf16_units"]:
        show("This processor has bf16 units, so dtype: bfloat16 may be faster. The figures then differ a little.")
    show(f"The job is valid. Data digest: {report['data']['digest']}")
