"""Tasks for lm-evaluation-harness, from local files."""

from pathlib import Path

import yaml

from vestige.data import write_rows


def write_tasks(folder, rows, shots=2, new_tokens=24):
    """Each row has a `question`, its `choices`, and the place of the right one as `answer`."""
    write_rows(path := Path(folder, "rows.jsonl").absolute(), rows)
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(path)}, "cache_dir": str(path.parent / ".cache")},
    }
    common |= {
        "test_split": "test",
        "fewshot_split": "test",
        "num_fewshot": shots,
        "doc_to_text": "Question: {{question}}\nAnswer:",
    }
    right = "{{choices[answer]}}"
    tasks = {
        "pick": {"output_type": "multiple_choice", "doc_to_choice": "{{choices}}", "doc_to_target": "answer"},
        "write": {
            "output_type": "generate_until",
            "doc_to_target": right,
            "generation_kwargs": {"until": ["\n", "."], "max_gen_toks": new_tokens, "do_sample": False},
            "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
            "filter_list": [
                {"name": "trimmed", "filter": [{"function": "remove_whitespace"}, {"function": "take_first"}]}
            ],
        },
        "read": {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": right, "num_fewshot": 0},
    }
    tasks["pick_alone"] = tasks["pick"] | {"num_fewshot": 0}
    for name, task in tasks.items():
        Path(folder, f"{name}.yaml").write_text(yaml.safe_dump({"task": name, **common, **task}))
    group = {
        "group": "picks",
        "task": ["pick", "pick_alone"],
        "aggregate_metric_list": [{"metric": "acc", "weight_by_size": True}],
    }
    Path(folder, "picks.yaml").write_text(yaml.safe_dump(group))


def by_the_harness(model, folder, tasks, batch_size):
    from lm_eval import simple_evaluate
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=str(folder), include_defaults=False)
    plain = HFLM(pretrained=model, device="cpu", dtype="float32", batch_size=batch_size)
    return simple_evaluate(plain, tasks=tasks, task_manager=manager, bootstrap_iters=0)


def disagreements(samples, theirs):
    """The rows whose text differs, or whose log-probabilities do by more than a thousandth."""
    import json

    import numpy as np

    ours = {row["id"]: row["prediction"] for row in samples}
    found = []
    for task, row in ((task, row) for task, rows in theirs["samples"].items() for row in rows):
        own, other = ours.pop(f"{task}-{row['doc_id']}"), row["resps"]
        is_same = own == other[0][0] if isinstance(other[0][0], str) else np.allclose(json.loads(own), other, atol=1e-3)
        found += [] if is_same else [(task, row["doc_id"], own, other)]
    return found + list(ours)
