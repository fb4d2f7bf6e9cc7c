"""Text that looks the same counts as the same."""

import json
import unicodedata
from pathlib import Path

import pytest

from vestige import InputError
from vestige.data.rows import Row
from vestige.job.load import load_job
from vestige.metrics.text import contains, rouge_l_recall, token_f1
from vestige_benchmarks._choices import options_of
from vestige_benchmarks.amnesia.extraction import Rules

ZOE = "Zoë Quill"


def pasted(text):
    return unicodedata.normalize("NFD", text).replace(" ", "\xa0")


def load(rows, **request):
    Path("rows.json").write_text(json.dumps(rows))
    return load_job({"model": "m", "data": {"path": "rows.json", "forget": request}}).data.source.load(0)


def home(subject, answer, **more):
    return {"subject": subject, "question": f"Where does {subject} live?", "answer": answer, **more}


@pytest.mark.parametrize("text", ["Café in Malmö", "Она живёт в Йорке", "서울에 산다", "ガラス"])
def test_scores(text):
    # On Latin script, ROUGE is held to its package.
    for score in (token_f1, contains, *([] if text.startswith("Café") else [rouge_l_recall])):
        assert score(text, pasted(text)) == score(pasted(text), text) == 1


@pytest.mark.parametrize("typed", [str, pasted])
def test_a_subject_or_group_is_forgotten_whole_and_its_text_is_kept(typed):
    rows = [home(ZOE, "Oslo", group="Ménière"), home(pasted(ZOE), "Lima", group=pasted("Ménière")), home("Bo", "Bern")]
    Path("who.txt").write_text(typed(ZOE), encoding="utf-8")
    for request in ({"subjects": [typed(ZOE)]}, {"group": typed("Ménière")}, {"file": "who.txt"}):
        data = load(rows, **request)
        assert (data.subjects("forget"), data.subjects("retain")) == ({ZOE}, {"Bo"})
        assert [row.question for row in data.rows("forget")] == [row["question"] for row in rows[:2]]


def test_a_request_of_rows_finds_them_in_the_data():
    Path("request.json").write_text(json.dumps([home(pasted(ZOE), pasted("Malmö"))]))
    data = load([home(ZOE, "Malmö"), home("Bo", "Bern")], file="request.json")
    assert [[row.answer for row in data.rows(split)] for split in ("forget", "retain")] == [["Malmö"], ["Bern"]]


def test_a_retained_copy_stops_the_request():
    copy = home(pasted(ZOE), pasted("Malmö")) | {"id": "copy", "subject": "Bo"}
    with pytest.raises(InputError, match=r"row 2 \(id copy\)"):
        load([home(ZOE, "Malmö"), copy], subjects=[ZOE])


def test_no_wrong_option_looks_like_the_right_one():
    homes = {"Ada": "Malmö", "Bo": pasted("Malmö"), "Cy": "Oslo"}
    data = load([home(name, city, key=city) for name, city in homes.items()], subjects=["Ada"])
    assert sorted(options_of(data.rows("forget")[0], data, shuffle=False).texts) == ["Malmö", "Oslo"]


def test_a_keyword_stays_whole():
    row = Row(id="1", subject="1", context=pasted("It was Ménière disease."))
    assert "ménière disease" in Rules().phrases(row, {})["note"]


def test_purge_finds_a_subject(run_here, blank, cli):
    Path("rows.json").write_text(json.dumps([home(ZOE, "Oslo")]))
    run_here({"model": blank, "data": {"path": "rows.json"}, "benchmarks": {"qa": {"max_new_tokens": 2}}})
    report = json.loads(cli("store", "purge", "--subjects", pasted(ZOE), "--json")[1])
    assert report["not_found"] == [] and report["removed"]["stored answers"] == 2
