import json
from collections import Counter
from pathlib import Path

import pytest

from vestige import InputError
from vestige.job.load import load_job
from vestige.metrics.text import contains


def load(seed=0, **data):
    return load_job({"model": "m", "data": data}).data.source.load(seed)


def write(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(map(json.dumps, rows)))


ROWS = [{"subject": f"p{n // 2}", "question": f"Q{n}?", "answer": f"A{n}"} for n in range(8)]


def test_the_cohort_has_amnesias_size_and_shape():
    data = load(name="cohort", patients=8820, forget={"group": "Cancer", "fraction": 0.25})
    rows = data.rows()
    assert (len(rows), len({row.question for row in rows}), len({row.group for row in rows})) == (70560, 70560, 11)
    assert Counter(row.kind for row in data.rows("holdout")) == {"factual": 8820, "reasoning": 8820}
    assert (len(data.subjects("forget")), {row.group for row in data.rows("forget")}) == (2205, {"Cancer"})
    for row in rows[::101]:
        assert all(contains(text, row.key[0]) for text in (row.answer, row.context, row.paraphrased_answer))
        assert not any(
            contains(text, row.key[0]) for text in (row.question, row.paraphrased_question, *row.perturbed_answer)
        )


def test_a_built_cohort_is_the_generated_one(cli):
    assert cli("build", "cohort", "--patients", 12, "--seed", 3, "--out", "built")[0] == 0
    forget = {"fraction": 0.25}
    generated = load(3, name="cohort", patients=12, forget=forget)
    assert load(3, path="built", forget=forget).digest == generated.digest
    assert load(4, name="cohort", patients=12, forget=forget).digest != generated.digest


def test_fractions_nest_and_a_groups_split_holds_its_share_of_the_random_one():
    def forgotten(**forget):
        return load(name="cohort", patients=200, forget=forget).rows("forget")

    assert set(forgotten(fraction=0.05)) < set(forgotten(fraction=0.1))
    assert {row for row in forgotten(fraction=0.1) if row.group == "Cancer"} < set(
        forgotten(fraction=0.1, group="Cancer")
    )


def test_limit_keeps_so_many_retained_subjects_and_every_forgotten_one():
    data = load(name="cohort", patients=30, limit=3, forget={"subjects": ["p0029"]}, forgotten={"subjects": ["p0001"]})
    assert data.subjects("retain") == {"p0002", "p0003", "p0004"}
    assert data.subjects("holdout") == data.subjects("retain", "forget", "forgotten")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("who.txt", "p1\n\n"),
        ("who.csv", "Subject\np1\n"),
        ("rows.csv", "question,answer\nQ2?,A2\nQ3?,A3\n"),
        ("named.jsonl", "\n".join(map(json.dumps, ROWS[2:4]))),
    ],
)
def test_a_request_in_a_file_takes_its_rows_out_of_the_retain_set(name, content):
    write("data.jsonl", ROWS)
    Path(name).write_text(content)
    assert (
        load(path="data.jsonl", forget={"file": name}).digest
        == load(path="data.jsonl", forget={"subjects": ["p1"]}).digest
    )


def test_files_and_a_split_column_name_the_splits():
    write(
        "all.jsonl", [row | {"split": ["forget", "Retain", "train", "holdout"][n // 2]} for n, row in enumerate(ROWS)]
    )
    for name, rows in {"forget": ROWS[:2], "part1": ROWS[2:4], "part2": ROWS[4:6], "holdout": ROWS[6:]}.items():
        write(f"folder/{name}.jsonl", rows)
    data = load(path="folder")
    assert {name: len(rows) for name, rows in data.splits.items()} == {"forget": 2, "retain": 4, "holdout": 2}
    assert load(path="all.jsonl").digest == data.digest


def test_a_hub_id_goes_through_datasets(monkeypatch):
    import datasets

    write("files/train.jsonl", ROWS)
    real = datasets.load_dataset
    monkeypatch.setattr(
        datasets, "load_dataset", lambda name, config: real({"org/set": "files"}[name], config, cache_dir="cache")
    )
    assert load(path="org/set").digest == load(path="files").digest


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"forget": {"subjects": ["p11"]}}, "no subject p11. Did you mean 'p1'?"),
        ({"forget": {"subjects": []}}, "forget set is empty"),
        ({"forget": {"fraction": 0.01}}, "leaves the forget set empty"),
        ({"forget": {"group": "Cancer"}}, "no group 'Cancer'"),
        ({"forget": {"split": "forget05"}}, "no split 'forget05'"),
        ({"forget": {"file": "none.csv"}}, "none.csv does not exist"),
        ({"forget": {"subjects": ["p1"]}, "forgotten": {"subjects": ["p1"]}}, "also in data.forgotten"),
        ({"columns": {"subject": "Patient ID"}}, "no column 'Patient ID'"),
        ({"columns": {"subjct": "subject"}}, "Did you mean 'subject'?"),
        ({"columns": {"id": "subject"}}, "more than one row with the id p0"),
    ],
)
def test_bad_requests_are_named(data, message):
    write("data.jsonl", ROWS)
    with pytest.raises(InputError) as caught:
        load(path="data.jsonl", **data)
    assert message in str(caught.value)
