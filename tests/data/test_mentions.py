"""Finding a person by their name, in data that has no subject column."""

import json
from pathlib import Path

import pytest

import tiny
from vestige import InputError
from vestige.data import write_rows
from vestige.data.mentions import id_for
from vestige.job.load import load_job
from vestige.job.plan import Plan

FOUND = ["Zoë Olt came.", "ZOË  OLT's dog", "Seen: zoe\u0308\nolt.", "Zoë\xa0O\xadlt", "(Z.Olt)", "Ring 555–0142."]
NEAR = {"Zoe Olt came.": "zoe olt", "Zoë Otl came.": "zoe otl", "Mr Olt came.": "olt", "Ring 5550142.": "5550142"}
OTHERS = ["Zoë Brandt came.", "A bolt of cloth.", "Ring 555-01423.", "An old man."]
STRINGS = ["Zoë Olt", "Z. Olt", "555-0142"]


def load(texts, **request):
    write_rows(Path("notes.jsonl"), ({"text": text} if isinstance(text, str) else text for text in texts))
    return tiny.data_at({"name": "text", "path": "notes.jsonl", **request})


def test_whole_words_are_found_whatever_their_case_form_or_spacing_and_near_misses_are_only_listed():
    data = load([*FOUND, *NEAR, *OTHERS], forget={"mentions": STRINGS})
    assert [row.text for row in data.rows("forget")] == FOUND and data.subjects("forget") == {id_for("zoe olt")}
    (found,) = data.mentions.values()
    assert found["matched"] == {"Zoë Olt": 4, "Z. Olt": 1, "555-0142": 1}
    assert {*NEAR.values()} <= found["near_misses"].keys() and not {"zoe", "bolt", "old"} & found["near_misses"].keys()
    assert data.rows("forget")[0].name[0] == "Zoë Olt" and "555-0142" not in data.rows("forget")[0].name
    assert [text for text in data.warnings if "nearly mention" in text and "'zoe otl' in 1" in text]


def test_scripts_without_spaces_and_one_long_word():
    assert len(load(["患者王小明今天来了。", "患者李四来了。"], forget={"mentions": "王小明"}).rows("forget")) == 1
    data = load(["Oyelaran came.", "Oyelran came.", "Other."], forget={"mentions": "Oyelaran"})
    assert [own["near_misses"] for own in data.mentions.values()] == [{"oyelran": 1}]


@pytest.mark.parametrize(
    ("mentions", "message"),
    [
        (["Zoë Olt", "Zoë Oltt"], "no row mentions 'Zoë Oltt'"),
        (["Zoë Ollt"], "Near misses: 'zoe olt'"),
        ([], "mentions must list strings"),
        (["…"], "each with a letter or a digit"),
        ({"a": ["Z. Olt"], "b": ["Z.Olt"]}, "b has no training row that is not another's"),
    ],
)
def test_a_string_that_selects_nothing_is_an_error(mentions, message):
    with pytest.raises(InputError, match=message):
        load([*FOUND, *OTHERS], forget={"mentions": mentions})


def test_several_subjects_and_an_earlier_request():
    texts = ["Ann Lee came.", "Bo Kim came with Ann Lee.", "Cy Ray came.", "Di Fox came.", "Ring 007."]
    data = load(
        texts, forget={"mentions": {"a": "Ann Lee", "b": ["Bo Kim", "007"]}}, forgotten={"mentions": ["Cy Ray"]}
    )
    assert [row.subject for row in data.rows("forget", "forgotten")] == ["a", "a", "b", id_for("Cy Ray")]
    assert [row.text for row in data.rows("retain")] == ["Di Fox came."]


def test_the_rest_of_a_listed_subjects_rows_is_not_retained_silently():
    rows = [{"subject": "p1", "text": "Ann Lee came."}, {"subject": "p1", "text": "She left."}]
    assert "Some rows of p1 have a mention" in " ".join(load(rows, forget={"mentions": ["Ann Lee"]}).warnings)


def test_questions_and_every_part_of_a_chat_are_searched():
    write_rows(Path("qa.jsonl"), [{"question": "Who?", "answer": "Ann Lee"}, {"question": "Where?", "answer": "Oslo"}])
    assert len(tiny.data_at({"path": "qa.jsonl", "forget": {"mentions": ["ann lee"]}}).rows("forget")) == 1
    call = {"function": {"name": "find", "arguments": json.dumps({"who": "Zoë\nOlt"})}}
    chats = [[{"role": "assistant", "tool_calls": [call]}], [{"role": "assistant", "content": "Hello."}]]
    write_rows(Path("chats.jsonl"), ({"messages": turns} for turns in chats))
    assert (
        len(tiny.data_at({"name": "chat", "path": "chats.jsonl", "forget": {"mentions": ["Zoë Olt"]}}).rows("forget"))
        == 1
    )


def test_one_fine_tuning_serves_every_request(blank):
    load(["Ann Lee came.", "Bo Kim came.", "Cy Ray came."])

    def key(name):
        data = {"name": "text", "path": "notes.jsonl", "forget": {"mentions": [name]}}
        (training,) = Plan(load_job({"model": blank, "data": data, "finetune": {}, "benchmarks": []})).trainings
        return training.key(tiny.model_at(blank), training.removes)

    assert key("Ann Lee") == key("Bo Kim")
