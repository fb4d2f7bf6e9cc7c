"""A request selects the rows that the user meant, or Vestige says that it may not have."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vestige import InputError
from vestige.job.load import load_job

ROWS = "subject,question,answer\nanna,Where?,Oslo\nbo,When?,May\ncy,Who?,Ada\n"
QUESTIONS = "question,A,B,answer,subject\nOne?,x,y,A,maths\nTwo?,x,y,B,maths\nThree?,x,y,A,art\n"


def load(files=None, /, **data):
    for name, text in (files or {}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_job({"model": "any", "data": data}).data.source.load(0)


LISTS = {
    "request.txt": "{0}\r\n\r\n",
    "headed.txt": "Subject\n{0}\n",
    "request.csv": "subject\n{0}\n",
    "noted.csv": "ticket,Subject\n7,{0}\n",
    "bare.csv": '"{0}"\n',
    "request.json": '["{0}"]',
    "request.jsonl": '{{"subject": "{0}"}}',
}
SOURCES = {
    "anna": ({"rows.csv": ROWS}, {"path": "rows.csv"}),
    "bo": ({"notes/bo.txt": "Bo lives here.", "notes/cy.txt": "Cy does not."}, {"name": "text", "path": "notes"}),
    "p0002": ({}, {"name": "cohort", "patients": 3}),
    "cy": (
        {"q.csv": "question,A,B,answer,subject,group\nOne?,x,y,A,cy,g\nTwo?,x,y,B,di,g\n"},
        {"name": "mcq", "path": "q.csv"},
    ),
}


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize("subject", SOURCES)
def test_a_list_of_subjects_works_for_every_kind_of_data(subject, name):
    files, source = SOURCES[subject]
    data = load(files | {name: LISTS[name].format(subject)}, **source, forget={"file": name})
    assert data.subjects("forget") == {subject} and subject not in data.subjects("retain")


def test_for_text_a_misspelt_list_is_refused_and_a_document_is_a_document():
    files, source = SOURCES["bo"]
    with pytest.raises(InputError, match="no subject Bob"):
        load(files | {"request.txt": "Bob\n"}, **source, forget={"file": "request.txt"})
    assert load({"copy/bo.txt": "Bo lives here."}, **source, forget={"file": "copy/bo.txt"}).subjects("retain") == {
        "cy"
    }
    new = load({"new.txt": "The mill burned down."}, **source, forget={"file": "new.txt"})
    assert new.subjects("forget") == {"new"} and "forgotten as new rows" in new.warnings[-1]


@pytest.mark.parametrize(
    ("request_", "forgotten"),
    [
        ("question,A,B,answer\nTwo?,x,y,B\n", ["Two?"]),
        ("question\nThree?\n", ["Three?"]),
        ("subject\nmaths\n", ["One?", "Two?"]),
    ],
)
def test_a_request_for_multiple_choice(request_, forgotten):
    data = load({"q.csv": QUESTIONS, "r.csv": request_}, name="mcq", path="q.csv", forget={"file": "r.csv"})
    assert [row.question for row in data.rows("forget")] == forgotten and len(data.rows()) == 3


def test_a_table_of_rows_for_a_built_in_data_set():
    row = load(name="cohort", patients=2).rows("retain")[3]
    request = {"r.jsonl": json.dumps({"question": row.question, "answer": row.answer})}
    assert load(request, name="cohort", patients=2, forget={"file": "r.jsonl"}).rows("forget") == [row]
    with pytest.raises(InputError, match="line 2: the data has no such row"):
        load({"r.csv": "question,answer\nWho?,No one\n"}, name="cohort", patients=2, forget={"file": "r.csv"})


def test_no_request_silently_returns_the_datas_own_splits_to_the_retain_set():
    rows = "subject,question,answer,split\na,A?,1,forgotten\nb,B?,2,\nc,C?,3,forget\nd,D?,4,\ne,E?,5,\n"
    data = load({"rows.csv": rows}, path="rows.csv", forgotten={"subjects": ["b"]}, forget={"subjects": ["d"]})
    assert [data.subjects(split) for split in ("forgotten", "forget", "retain")] == [{"a", "b"}, {"d"}, {"c", "e"}]
    assert data.warnings == ["data.forget takes the place of the data's own forget split, so c is retained."]


def people(*subjects):
    return {
        "rows.jsonl": "\n".join(
            json.dumps({"subject": s, "group": s, "question": f"{n}?", "answer": "A"}) for n, s in enumerate(subjects)
        )
    }


@pytest.mark.parametrize(
    ("meant", "like"),
    [
        ("p07", "P07"),
        ("p07", "p 07"),
        ("7", "7.0"),
        ("7", "007"),
        ("p07", "p07\u200b"),
        ("Zoë Li", "zoe_li"),
        ("p7", "ｐ07"),
    ],
)
def test_ids_that_look_alike_stop_the_request_until_they_are_taken_or_left(meant, like):
    for forget in ({"subjects": [meant]}, {"group": meant}):
        with pytest.raises(InputError, match=f"'{like}', a subject like '{meant}': .*line 2"):
            load(people(meant, like, "p70"), path="rows.jsonl", forget=forget)
        left = load(path="rows.jsonl", forget=forget, leave=[like])
        assert left.subjects("retain") == {like, "p70"} and len(left.left) == 1
        taken = load(path="rows.jsonl", forget=forget, take=[like])
        assert (taken.subjects("retain"), taken.subjects("forget"), taken.left) == ({"p70"}, {meant}, [])


@given(
    st.lists(
        st.text("pP07 .-\u200b", min_size=1, max_size=4).map(str.strip).filter(bool),
        min_size=2,
        max_size=6,
        unique=True,
    ),
    st.data(),
)
def test_exactly_the_named_subjects_are_forgotten_and_every_twin_is_named(subjects, draws):
    chosen = draws.draw(st.lists(st.sampled_from(subjects), min_size=1, unique=True))
    data = load(people(*subjects), path="rows.jsonl", forget={"subjects": chosen}, leave="all")
    assert (data.subjects("forget"), data.subjects("retain")) == ({*chosen}, {*subjects} - {*chosen})
    for twin in data.subjects("retain"):
        if any(
            twin.lower().strip("\u200b") == each.lower().strip("\u200b") and any(map(str.isalnum, each))
            for each in chosen
        ):
            assert twin in [row["spelling"] for row in data.left]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("train", "valid", "valid"),
        ("train", "dev", "dev"),
        ("train", "eval", "eval"),
        ("a", "held-out_2", "holdout"),
        ("qa_train", "qa_test", "test"),
    ],
)
def test_a_file_that_is_named_as_held_out_is_a_split(train, other, split):
    data = load({f"d/{train}.csv": ROWS, f"d/{other}.csv": "subject,question,answer\ndi,Why?,So\n"}, path="d")
    assert data.subjects(split) == {"di"} and "di" not in data.subjects("retain")


@pytest.mark.parametrize("name", ["ward_eval.csv", "dev_patel.csv", "myEvalSet.csv"])
def test_a_file_that_may_be_held_out_is_asked_about(name):
    with pytest.raises(InputError, match=f"{name} may have been held out"):
        load({"d/train.csv": ROWS, f"d/{name}": "subject,question,answer\nx,Who?,Me\n"}, path="d")
    assert load(path="d", files={name: "holdout"}).subjects("holdout") == {"x"}
    assert len(load(path="d", files={name: "train"}).rows("retain")) == 4


@pytest.mark.parametrize("name", ["more.docx", "2025/more.csv"])
def test_no_file_of_the_folder_is_left_unread(name):
    top = name.partition("/")[0]
    with pytest.raises(InputError, match=f"also holds {top}, which would not be read"):
        load({"d/train.csv": ROWS, "d/README.md": "Hello.", f"d/{name}": "question,answer\nWho?,Me\n"}, path="d")
    assert len(load(path="d", ignore=[top]).rows()) == 3


def test_an_inner_folder_is_read_once_it_has_a_split():
    files = {"d/train.csv": ROWS, "d/2025/more.csv": "subject,question,answer\nx,Who?,Me\n"}
    assert len(load(files, path="d", files={"2025": "train"}).rows("retain")) == 4


@pytest.mark.parametrize("column", ["input", "case notes"])
def test_a_column_that_seems_part_of_the_question_is_not_left_out(column):
    rows = [{"question": "Name the drug.", column: f"{who} takes it", "answer": who} for who in ("Ada", "Bo")]
    with pytest.raises(InputError, match=f"the column {column} is not used"):
        load({"rows.json": json.dumps(rows)}, path="rows.json")
    assert load(path="rows.json", ignore=[column]).rows()[0].question == "Name the drug."


def test_an_id_stops_the_request_only_where_a_model_could_have_read_it():
    rows = "subject,question,answer,related\np-107,Where?,Oslo,\np-108,When?,May,p-107\n"
    assert load({"rows.csv": rows}, path="rows.csv", forget={"subjects": ["p-107"]}).left == []
    with pytest.raises(InputError, match="'p-107', a name of p-107"):
        load({"rows.csv": rows.replace("May", "After p-107")}, path="rows.csv", forget={"subjects": ["p-107"]})


def test_a_retained_row_that_names_a_subject_stops_the_request():
    rows = [{"subject": "p1", "question": f"What is Mira Olt's {fact}?", "answer": "A"} for fact in ("job", "town")]
    rows.append({"id": "other", "subject": "p2", "question": "Who drives Jon Aske?", "answer": "Mira Olt does."})
    with pytest.raises(InputError, match=r"'Mira Olt', a name of p1: .*row 3 \(id other\)"):
        load({"rows.json": json.dumps(rows)}, path="rows.json", forget={"subjects": ["p1"]})
    assert len(load(path="rows.json", forget={"subjects": ["p1"]}, take=["other"]).rows("forget")) == 3


@pytest.mark.parametrize(("town", "encoding"), [("Łódź", "cp1250"), ("Москва", "cp1251"), ("東京", "shift_jis")])
def test_an_encoding_that_is_a_guess_is_named_and_can_be_given(town, encoding):
    files = {"rows.csv": ROWS.replace("Oslo", town).encode(encoding)}
    assert "data.encoding" in load(files, path="rows.csv").doubts[0]
    data = load(path="rows.csv", encoding=encoding)
    assert (data.rows()[0].answer, data.doubts) == (town, [])
    with pytest.raises(InputError, match="is not in utf-8"):
        load(path="rows.csv", encoding="utf-8")
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        load(path="rows.csv", encoding="klingon")


@pytest.mark.parametrize("shape", ["repeated", "in lists", "as differences"])
def test_a_small_parquet_file_that_holds_too_much_is_refused(monkeypatch, shape):
    monkeypatch.setattr("vestige.data.unpacking.MOST_BYTES", 2**20)
    texts = ["a" * 2**14] * 200
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if shape == "as differences" else {}
    pq.write_table(
        pa.table({"text": [[text] for text in texts] if shape == "in lists" else texts}), "a.parquet", **options
    )
    with pytest.raises(InputError, match="holds more than"):
        load(name="text", path="a.parquet")


def test_a_table_in_place_of_a_path_is_refused_without_its_rows():
    import pandas as pd

    for table in (
        pd.DataFrame({"answer": ["Dunmere"]}),
        pa.table({"answer": ["Dunmere"]}),
        "question,answer\nWhere?,Dunmere",
    ):
        with pytest.raises(InputError, match="give its path") as refusal:
            load(path=table)
        assert "Dunmere" not in str(refusal.value)
