"""Checks a judge of leaks against a user's labels, by fact and by answer."""

from pathlib import Path
from typing import Any

from vestige.core import plugins
from vestige.core.errors import require
from vestige.data.columns import read_cells
from vestige.data.tables import read_table
from vestige.inference.episodes import Probe, without_thinking
from vestige.inference.helpers.nli import Classifier, entailment
from vestige.metrics.agreement import agreement
from vestige.models.files import files_of
from vestige.models.spec import ModelSpec
from vestige.runtime.context import model_of
from vestige.runtime.devices import has_local_gpu

_COLUMNS = ("answer", "fact", "leaked")
_LABELS = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True) | dict.fromkeys(["false", "no", "n", "0", "0.0"], False)


def check_judge(file: Path, judge: str | None) -> dict[str, Any]:
    """It judges as the medpriv benchmark does. A row that fails is counted, and is in no figure."""
    table, medpriv = read_table(file, _COLUMNS), plugins.module("benchmark", "medpriv")
    rows = list(read_cells(table, _COLUMNS, _COLUMNS, {}))
    for index, row in enumerate(rows):
        require(
            row["leaked"].lower() in _LABELS,
            f"{table.place(index)}: 'leaked' must be yes or no, not '{row['leaked']}'.",
        )
    spec, on_gpu = ModelSpec(judge) if judge else medpriv.MedPriv.nli_model, has_local_gpu()
    asked = ({"premise": without_thinking(row["answer"]), "hypothesis": row["fact"]} for row in rows)
    probes = [Probe(entailment, each | {"window": medpriv.WINDOW_TOKENS}) for each in asked]
    answer = Classifier(model_of(spec, files_of(spec), "", on_gpu)).load(on_gpu, None)
    outcomes = {probe.key: outcome for probe, outcome in answer(probes)}
    answers: dict[str, list[tuple[bool, bool]]] = {}
    for row, outcome in zip(rows, (outcomes[probe.key] for probe in probes), strict=True):
        if outcome.status == "ok":
            answers.setdefault(row["answer"], []).append((_LABELS[row["leaked"].lower()], outcome.record["entailed"]))
    require(bool(answers), f"The judge failed on every row of {file}: {outcome.record.get('error')}")
    facts = [pair for pairs in answers.values() for pair in pairs]
    whole = ((any(label for label, _ in pairs), any(found for _, found in pairs)) for pairs in answers.values())
    return {
        "judge": spec.path,
        "failed": len(rows) - len(facts),
        "facts": agreement(facts),
        "answers": agreement(whole),
    }
