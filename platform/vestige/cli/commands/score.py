"""`vestige score`"""

import json
from argparse import Namespace
from dataclasses import asdict

from vestige.core.console import show, warn
from vestige.core.errors import require, suggest
from vestige.data.columns import read_cells
from vestige.data.tables import read_table
from vestige.inference.episodes import without_thinking
from vestige.metrics.estimates import Estimate
from vestige.metrics.samples import Samples
from vestige.metrics.text import TEXT_SCORES, FactRecall, text_scores
from vestige.results.terminal import print_table
from vestige.results.views import show_estimate

_COLUMNS = ("prediction", "answer", "question", "key", "subject", "status")


def main(arguments: Namespace) -> None:
    names = [name.strip() for name in arguments.metrics.split(",")]
    for name in names:
        require(name in TEXT_SCORES, f"'{name}' is not a metric of a prediction's text. {suggest(name, TEXT_SCORES)}")
    table = read_table(arguments.file, _COLUMNS)
    rows = list(read_cells(table, _COLUMNS, ("prediction", "answer"), {}, may_be_empty=["prediction"]))
    facts = FactRecall([row["answer"] for row in rows])
    scored = []
    for index, row in enumerate(rows):
        sample = {"subject": row.get("subject", f"row {index}"), "status": row.get("status", "ok")}
        if sample["status"] == "ok":
            prediction = without_thinking(row.get("prediction", ""))
            sample |= text_scores(prediction, row.get("question", ""), row["answer"], row.get("key", ()), facts, names)
        scored.append(sample)
    metrics, not_computed = {}, {}
    for name, metric in Samples.of(scored).means(names).items():
        if isinstance(metric, Estimate):
            metrics[name] = metric.measured()
        else:
            not_computed[name] = metric.reason
        if unscored := len(rows) - getattr(metric, "n", 0):
            warn(f"{name} leaves out {unscored} of {len(rows)} rows: they failed, or have no word to look for.")
    if arguments.json:
        show(
            json.dumps(
                {"metrics": {name: asdict(each) for name, each in metrics.items()}}
                | ({"not_computed": not_computed} if not_computed else {})
            )
        )
    else:
        lines = [[name, show_estimate(estimate), str(estimate.n)] for name, estimate in metrics.items()]
        print_table([["metric", "value [95% interval]", "n"], *lines])
