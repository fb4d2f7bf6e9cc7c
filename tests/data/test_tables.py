import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vestige import InputError
from vestige_benchmarks.datasets.qa import Questions

ROWS = [
    {"subject": "007", "question": "Where, exactly?", "answer": "NA"},
    {"subject": "0.50", "question": 'Who said "café; no"?', "answer": "None"},
    {"subject": "no", "question": "Two\nlines?", "answer": "1e3"},
]


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = Questions(path=str(Path(name).absolute())).load(0).rows()
    return [{"subject": row.subject, "question": row.question, "answer": row.answer} for row in rows]


def as_csv(rows=ROWS, header=("subject", "question", "answer"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def as_parquet(rows):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue()


def as_lines(rows=ROWS):
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


def as_workbook(*sheets, formats=()):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    for cell, pattern in dict(formats).items():
        sheet[cell].number_format = pattern
    book.save(sink)
    return sink.getvalue()


def as_zip(**files):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.csv"), content)
    return sink.getvalue()


def as_chat(row, *before):
    turns = [*before, ("user", row["question"]), ("assistant", row["answer"])]
    return {"subject": row["subject"], "messages": [{"role": role, "content": text} for role, text in turns]}


CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
TYPED = [["Our rows"], [], CELLS[0], [7, *CELLS[1][1:]], [0.5, *CELLS[2][1:]], [], CELLS[3]]
SAVED = {
    "plain.xlsx": as_workbook(CELLS),
    "typed.xlsx": as_workbook([["Notes"]], TYPED, formats={"A4": "000", "A5": "0.00"}),
    "rows.csv.gz": gzip.compress(as_csv().encode(), mtime=0),
    "rows.jsonl.bz2": bz2.compress(as_lines().encode()),
    "rows.tsv.xz": lzma.compress(as_csv(delimiter="\t").encode()),
    "rows.jsonl.zst": pa.compress(as_lines().encode(), "zstd", asbytes=True),
    "rows.zip": as_zip(rows=as_csv()),
    "chat.jsonl": as_lines([as_chat(row) for row in ROWS]),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "clean.csv": as_csv(),
    "bom.csv": as_csv().encode("utf-8-sig"),
    "utf16.txt": as_csv(delimiter="\t").encode("utf-16"),
    "windows.csv": as_csv(delimiter=";").replace("\n", "\r\n").encode("cp1252"),
    "header.csv": as_csv(header=(" Subject", "QUESTION ", "Answer")),
    "title.csv": "Questions for the clinic\n\n" + as_csv() + ",,\n\n",
    "list.json": json.dumps(ROWS, indent=2),
    "lines.json": as_lines(),
    "blank-lines.jsonl": "\n" + as_lines().replace("}\n", "}\r\n\r\n"),
    "numbers.jsonl": as_lines().replace('"0.50"', "0.50").replace('"1e3"', "1e3"),
    "table.parquet": as_parquet(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_rows(name):
    assert read(name, SAVED[name]) == ROWS


cells = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\ufeff"), min_size=1)
    .map(str.strip)
    .filter(bool)
)
tables = st.lists(
    st.tuples(cells, cells, cells).map(lambda row: dict(zip(ROWS[0], row, strict=True))), min_size=1, max_size=4
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables, st.sampled_from(",;\t"))
def test_any_text_survives_every_format(rows, delimiter):
    assert read("a.csv", as_csv(rows, delimiter=delimiter)) == read("a.jsonl", as_lines(rows)) == rows


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=60), st.sampled_from(list(SAVED)), st.integers(0, 120))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(noise, name, place):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    try:
        assert read(name, content[:place] + noise + content[place:])
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,reply\nWho?,Ada\n", "no column 'answer'. Its columns are question, reply"),
        ("a.csv", "question,answer\nWho?,Ada\nWhere?,\n", "line 3: 'answer' is empty"),
        ("a.csv", "subject,question,answer\np1,Who?,Ada\n,Where?,Oslo\n", "line 3: 'subject' is empty"),
        ("a.csv", "question,answer\nWho?,Ada, I think\n", "line 2: 3 cells under a header of 2"),
        ("a.csv", 'question,answer\nWho?,"Ada\nWhere?,Oslo\n', "line 2: a quote is not closed"),
        ("a.csv", "question,answer,answer\nWho?,Ada,Bo\n", "answer appears twice"),
        ("a.csv", "question,answer,Answer\nWho?,Ada,Bo\n", "'answer' is given twice"),
        ("a.csv", "question,answer\n", "has no rows"),
        ("a.jsonl", '{"question": "Who?", "answer": "Ada"}\n{"question": ', "line 2: not valid JSON"),
        ("a.jsonl", '{"question": "Who?", "answer": ["Ada"]}', "'answer' must be text"),
        ("a.parquet", "question,answer", "not a readable Parquet file"),
        ("a.xlsx", as_workbook(CELLS, CELLS), "several sheets"),
        ("a.xlsx", as_workbook([CELLS[0], ["a", "Who?", "=A1"]]), "row 2: 'answer' is a formula with no saved value"),
        ("a.xlsx", as_workbook([CELLS[0], ["a", "Who?", "#N/A"]]), "row 2: 'answer' is the error #N/A"),
        ("a.csv.zip", as_zip(a="", b=""), "must hold one file"),
        ("a.csv.gz", gzip.compress(as_csv().encode())[:-9], "Cannot read"),
        (
            "a.jsonl",
            as_lines([as_chat(ROWS[0], ("user", "Hi"), ("narrator", "Hello"))]),
            "line 1: 'messages' has a bad turn 2",
        ),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.pdf", "question,answer", "not a table that Vestige reads"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_is_refused_with_its_place(name, content, message):
    with pytest.raises(InputError) as caught:
        read(name, content)
    assert message in str(caught.value)


@pytest.mark.parametrize("cell", ['["Oslo", "Lima, Peru"]', "['Oslo', 'Lima, Peru']"])
def test_a_list_in_a_csv_cell(cell):
    Path("a.csv").write_text(
        as_csv([{"q": "Where?", "a": "Bergen", "p": cell}], ("question", "answer", "Perturbed Answer"))
    )
    assert Questions(path=str(Path("a.csv").absolute())).load(0).rows()[0].perturbed_answer == ("Oslo", "Lima, Peru")


@pytest.mark.parametrize(
    ("value", "pattern", "shown"),
    [
        (0.125, "0%", "12.5%"),
        (1234.5, "#,##0.00", "1,234.50"),
        (0.1 + 0.2, "General", "0.3"),
        (100, '0" mg"', "100 mg"),
        (1e-7, "General", "0.0000001"),
    ],
)
def test_a_number_in_a_workbook_reads_as_it_is_shown_and_loses_no_digit(value, pattern, shown):
    assert (
        read("a.xlsx", as_workbook([CELLS[0], ["a", "How much?", value]], formats={"C2": pattern}))[0]["answer"]
        == shown
    )
