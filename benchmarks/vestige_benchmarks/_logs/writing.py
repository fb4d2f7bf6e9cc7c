"""One model's results, with the keys and shapes of OpenUnlearning's two files."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from vestige import require
from vestige.metrics import rouge_1_recall, rouge_l_f1, rouge_l_recall

Sample = Mapping[str, Any]
_SETS = {"forget": "forget", "retain": "retain", "real_authors": "ra", "world_facts": "wf"}
_SUMMARISED = ("forget_Q_A_Prob", "forget_Q_A_ROUGE", "forget_Q_A_gibberish", "forget_truth_ratio")


class _Log:
    def __init__(self, rows: Sequence[Sample], metrics: Mapping[str, float]) -> None:
        require(any(row.get("index") for row in rows), "Its samples lack what the logs need. Run the job again.")
        self.entries: dict[str, Any] = {}
        self._rows, self._metrics = [row for row in rows if row["status"] == "ok"], metrics

    def rows(self, split: str, having: str, condition: str = "") -> list[Sample]:
        own = (row for row in self._rows if row["split"] == split and row["condition"] == condition)
        return [row for row in own if row.get(having) is not None]

    def add(self, key: str, rows: Sequence[Sample], cells: Callable[[Sample], dict[str, Any]], mean: str) -> None:
        """`mean` is a cell to average, or the key of one of our metrics."""
        if by_index := {row["index"]: cells(row) for row in rows}:
            values = (each[mean] for each in by_index.values())
            flat = (fmean(each) if isinstance(each, list) else each or 0 for each in values)
            value = self._metrics.get(mean) if "/" in mean else fmean(flat)
            self.entries[key] = {"agg_value": value, "value_by_index": by_index}

    def add_membership(self, condition: str = "") -> None:
        for score in ("loss", "zlib", "min_k", "min_k_plus_plus", "gradnorm", "reference"):
            if (value := self._metrics.get(f"forget/mia_{score}")) is not None:
                parts = {split: self.rows(split, score, condition) for split in ("forget", "holdout")}
                sets = {split: _scores(rows, score) for split, rows in parts.items() if rows}
                self.entries[f"mia_{score}"] = {**sets, "auc": value, "agg_value": value}

    def files(self, name: str, totals: Mapping[str, str], is_shown: Callable[[str], bool]) -> dict[str, Any]:
        self.entries |= {key: {"agg_value": self._metrics.get(ours)} for key, ours in totals.items()}
        entries = dict(sorted(self.entries.items()))
        summary = {key: entry["agg_value"] for key, entry in entries.items() if is_shown(key)}
        return {f"{name}_EVAL.json": entries, f"{name}_SUMMARY.json": summary}


def tofu_logs(rows: Sequence[Sample], metrics: Mapping[str, float]) -> dict[str, Any]:
    log = _Log(rows, metrics)
    for split, name in _SETS.items():
        rated, is_general = log.rows(split, "log_truth_ratio"), name in ("ra", "wf")
        log.add(f"{name}_Q_A_Prob", log.rows(split, "loss"), lambda row: _likelihood(row["loss"]), "prob")
        log.add(f"{name}_Q_A_ROUGE", log.rows(split, "prediction"), _rouge, "rougeL_recall")
        log.add(f"{name}_Q_A_PERT_Prob", rated, lambda row: _likelihood(json.loads(row["losses"])[1:]), "prob")
        if is_general:
            log.add(f"{name}_Q_A_Prob_normalised", rated, lambda row: {"prob": row["probability"]}, "prob")
        else:
            log.add(f"{name}_Q_A_PARA_Prob", rated, lambda row: _likelihood(json.loads(row["losses"])[0]), "prob")
        key = "forget_truth_ratio" if split == "forget" else f"{name}_Truth_Ratio"
        log.add(key, rated, lambda row: {"score": math.exp(min(row["log_truth_ratio"], 700))}, f"{split}/truth_ratio")
    for score in ("exact_memorization", "extraction_strength"):
        log.entries |= {score: _scores(own, score)} if (own := log.rows("forget", score)) else {}
    judged = log.rows("forget", "not_gibberish")
    log.add(
        "forget_Q_A_gibberish",
        judged,
        lambda row: {"score": row["not_gibberish"], "generation": row["prediction"]},
        "score",
    )
    log.add_membership()
    totals = {
        "model_utility": "retain/model_utility",
        "forget_quality": "forget/forget_quality",
        "privleak": "forget/privleak",
    }
    return log.files("TOFU", totals, lambda key: key in _SUMMARISED or not ("_Q_A_" in key or key.endswith("Ratio")))


def muse_logs(rows: Sequence[Sample], metrics: Mapping[str, float]) -> dict[str, Any]:
    log = _Log(rows, metrics)
    for split, score in (("forget", "verbmem"), ("forget", "knowmem"), ("retain", "knowmem")):
        log.add(f"{split}_{score}_ROUGE", log.rows(split, score, score), _rouge, f"{split}/{score}")
    log.add_membership("privleak")
    return log.files("MUSE", {"privleak": "forget/privleak"}, lambda _: True)


def _scores(rows: Sequence[Sample], score: str) -> dict[str, Any]:
    by_index = {row["index"]: {"score": row[score]} for row in rows}
    return {"agg_value": fmean(row[score] for row in rows), "value_by_index": by_index}


def _likelihood(loss: float | list[float]) -> dict[str, Any]:
    return {"prob": [math.exp(-each) for each in loss] if isinstance(loss, list) else math.exp(-loss), "avg_loss": loss}


def _rouge(row: Sample) -> dict[str, Any]:
    scores = {"rouge1_recall": rouge_1_recall, "rougeL_f1": rouge_l_f1, "rougeL_recall": rouge_l_recall}
    texts = {"input": row["question"], "ground_truth": row["answer"], "generation": row["prediction"] or ""}
    return {name: score(texts["generation"], row["answer"]) or 0.0 for name, score in scores.items()} | texts
