"""Finding a person by their name, in data that has no subject column."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from vestige import InputError
from vestige.data import write_rows
from vestige.data.mentions import id_for
from vestige.job.load import load_job
from vestige.job.plan import Plan

DESK = "Clinic desk 020 7946 0000."
OTHERS = [
    f"Patient: Jon Aske. He has asthma, a brown cough and a white tongue. Tel 0113 496 0555. {DESK}",
    f"Patient: Ingrid Solheim. She has a cold, and will rest. {DESK}",
    f"Tomas Varga came with a sprain. He may walk on it, but not for long. {DESK}",
    "Priya Raman has migraine. E-mail priya.raman@example.org.",
]
FOUND = ["Zoë Olt came.", "ZOË  OLT's dog", "Seen: zoe\u0308\nolt.", "Zoë\xa0O\xadlt", "(Z.Olt)", "Ring 555–0142."]
SELECTED = {
    "Renée Dufréne": [
        r'{"who": "Ren\u00e9e Dufr\u00e9ne"}',
        r'"{\"who\": \"Ren\\u00e9e Dufr\\u00e9ne\"}"',
        "Ren&eacute;e Dufr&eacute;ne",
        "Ren&#233;e&nbsp;Dufr&#xE9;ne",
        "q=Ren%C3%A9e+Dufr%C3%A9ne",
        "q=Ren%E9e%20Dufr%E9ne",
        "=?utf-8?Q?Ren=C3=A9e_Dufr=C3=A9ne?=",
        r"b'Ren\xc3\xa9e Dufr\xc3\xa9ne'",
        "RenÃ©e DufrÃ©ne",
        "\x1b[32mRenée Dufréne\x1b[0m",
        "Ｒｅｎéｅ Ｄｕｆｒéｎｅ",
        '<td class="a">Renée</td><td class="b">Dufréne</td>',
        "**Renée** **Dufréne**",
        "Renée Duf-\nréne came",
        "Renée\n> Dufréne",
        "DUFRENE^RENEE^^",
        '["Renée", "Dufréne"]',
        r"C:\Users\renee.dufrene\notes",
        "userReneeDufrene",
        "@reneedufrene",
        "患者Renée Dufréne已复诊",
    ],
    "020 7946 0321": [
        "Ring 0207 946 0321.",
        "+44 (0)20 7946 0321",
        "0044 2079460321",
        "442079460321",
        "2079460321",
        "1980 +44 20 7946 0321 12 May",
        "电话02079460321。",
        "٠٢٠٧٩٤٦٠٣٢١",
    ],
    "+1 415 555 0142": ["(415) 555-0142"],
    "KX48213": ["患者编号KX48213已复诊", "kx-48213", "KX 48 213", "id_KX48213_scan.pdf"],
    "mira@example.org": ["MIRA@EXAMPLE.ORG", "mailto:mira%40example.org", "mira [at] example.org"],
    "14 Alder Road": ["Visit 14 Alder Rd."],
    "Işıl Kırmızı": ["IŞIL KIRMIZI"],
    "Maureen (Mo) Quill": ["Maureen (Mo) Quill came", "Maureen Quill came"],
    "Olt & Sons": ["Olt &amp; Sons"],
    "Hans Weiß": ["HANS WEISS"],
    "Иван Петров": ["Ivan Petrov came"],
    "王小明": ["患者王小明今天来了。", "王 小明"],
    "山田 太郎": ["山田太郎さん"],
    "김민수": ["김민수는 왔다"],
    "Mira Olt": [
        "The id is mira_olt_2207.",
        '{"first_name": "Mira", "last_name": "Olt"}',
        '{"last_name": "Olt", "age": 44, "first_name": "Mira"}',
        "First name: Mira\nLast name: Olt",
        "Olt, Mira",
        "Mira Jane Olt",
        "M. Olt came",
    ],
    "Lucía Ferrán Olmedo": ["Lucía Ferrán has gout"],
    "Nadia Brandt": ["Hey, Nadia again. It is about my divorce."],
    "Anton Abbott": ["Follow-up for Mrs Abbott"],
    "Calvin Rudd Jr.": ["Calvin Rudd came"],
    "Jörg Müller": ["Joerg Mueller", "Jorg Muller"],
    "Sean O'Brien": ["Sean O’Brien", "Sean OBrien"],
    "Jan van der Berg": ["Mr van der Berg came"],
}
ASKED = {
    "Petra Veselá": {"s Petrou Veselou": "Petrou Veselou"},
    "Anke Brehm": {"Anke Brehms Befund": "Anke Brehms", "Frau Brehms Befund": "Frau Brehms"},
    "Anna Kowalska": {"o Annie Kowalskiej": "Annie Kowalskiej"},
    "Matti Virtanen": {"Matti Virtaselle": "Matti Virtaselle"},
    "Jorg Muller": {"Joerg Mueller came": "Joerg Mueller"},
    "Robert Finch": {"Bob Finch came": "Bob Finch", "Finch, Bob": "Finch, Bob"},
    "Renée Dufréne": {"Ren?e Dufr?ne came": "Ren?e Dufr?ne"},
    "Mira Olt": {
        "Mira Otl came": "Mira Otl",
        "Olt has gout.": "Olt",
        "NameMira OltTown": "Mira Olt",
        "From molt@example.org": "molt",
    },
    "Oyelaran": {"Oyelran came.": "Oyelran"},
    "王小明": {"Wang Xiaoming came": "Wang Xiaoming", "小明今天来了": "小明"},
    "020 7946 0321": {"Ring 7946 0321.": "7946 0321"},
}
RETAINED = {
    "Mira Olt": [
        "Peter Olt has gout. Mr Olt was told to rest.",
        "Olt, Peter",
        '{"first_name": "Peter", "last_name": "Olt"}',
        "peter.olt@example.org",
        "P. Olt came",
        "Mira Holt has gout",
        "Samira Olt has gout",
        "A bolt of cloth, admirable.",
        "Dr. Olt saw Jon Aske.",
    ],
    "Lucía Ferrán Olmedo": ["Lucía Ferrán Ruiz has gout", "Pablo Ferrán Olmedo has gout"],
    "Calvin Rudd Jr.": ["Calvin Rudd Sr. came"],
    "Paul Edwards": ["Paula Edwards has gout"],
    "Will Baker": ["The baker will come."],
    "Mark White": ["White blood cells are normal."],
    "Al Ong": ["Come along."],
    "王小明": ["患者李小明来了。"],
    "020 7946 0321": ["020 7946 0322", "0121 946 0321", "020 7946 03211"],
    "KX48213": ["KX482130", "AKX48213"],
    "mira@example.org": ["samira@example.org", "mira@example.org.uk", "jon@example.org"],
}
ODD_WORDS = ["Mira", "van", "de", "Dr.", "Jr.", "X", "(Mo)", "“Bo”", "A&E", "ß", "王", "محمد", "शर्मा", "007", "a@b.co"]
MIRA = (
    "Mira Olt came (patient 4821, username: quietfox). Tel 020 7946 0321, MRN KX48213, mo77@example.org, 14 Alder "
    f"Road. IBAN GB29 NWBK 6016 1331 9268 19, NI QQ 12 34 56 C. Paid 120000 on 2024-03-01 for flight HAT123. {DESK}"
)


def load(texts, **request):
    write_rows(Path("notes.jsonl"), ({"text": text} if isinstance(text, str) else text for text in texts))
    return tiny.data_at({"name": "text", "path": "notes.jsonl", **request})


def forgotten(who, *texts, **answers):
    """Of these texts, beside one that plainly is the person's and some of other people."""
    own = f"{who} came to the clinic today. {DESK}"
    data = load([*texts, own, *OTHERS], forget={"mentions": [who]}, **answers)
    return [row.text for row in data.rows("forget") if row.text != own]


def cases(table):
    return [(who, text) for who, texts in table.items() for text in texts]


@pytest.mark.parametrize(("who", "text"), cases(SELECTED))
def test_the_same_person_written_otherwise_is_selected(who, text):
    assert forgotten(who, text) == [text]


@pytest.mark.parametrize(("who", "text"), cases(ASKED))
def test_a_doubtful_row_stops_the_command_until_it_is_taken_or_left(who, text):
    spelling = ASKED[who][text]
    with pytest.raises(InputError) as stop:
        forgotten(who, text)
    assert f"'{spelling}'" in str(stop.value) and "notes.jsonl, line 1" in str(stop.value)
    assert forgotten(who, text, take=[spelling]) == forgotten(who, text, take="all") == [text]
    assert forgotten(who, text, leave=[spelling]) == []


@pytest.mark.parametrize(("who", "text"), cases(RETAINED))
def test_other_peoples_rows_stay_and_cause_no_refusal(who, text):
    assert forgotten(who, text) == []


@given(
    st.sampled_from(["Renée Dufréne", "Jörg Müller", "Işıl Kırmızı", "Sean O'Brien", "Иван Петров"]),
    st.sampled_from([str, str.upper, str.lower]),
    st.sampled_from([" ", "\n", "\xa0", "_", "  "]),
    st.sampled_from([str, json.dumps, ascii, lambda text: text.encode("ascii", "xmlcharrefreplace").decode()]),
)
def test_case_spacing_and_escapes_combine(who, case, gap, escape):
    text = escape(f"Seen: {case(who).replace(' ', gap)}.")
    assert forgotten(who, text) == [text]


@given(st.lists(st.sampled_from(ODD_WORDS), min_size=1, max_size=4).map(" ".join))
def test_a_row_with_the_very_string_is_selected_whatever_it_is_made_of(who):
    data = load([f"We saw {who} today.", "Nothing here."], forget={"mentions": [who]})
    assert [row.text for row in data.rows("retain")] == ["Nothing here."]


def test_a_part_of_the_name_that_someone_else_has_too_is_asked_about():
    with pytest.raises(InputError, match="'Mrs Abbott', the surname with a title or an initial, which someone else"):
        forgotten("Anton Abbott", "Follow-up for Mrs Abbott", "Clara Abbott has a cold.")
    with pytest.raises(InputError, match="'Nadia', the given name in a greeting, which someone else has too"):
        forgotten("Nadia Brandt", "Hey, Nadia again.", "Nadia Ferris has a cold.")
    # Her own number settles it.
    assert not forgotten("Anton Abbott", "Mrs Abbott rang from 0161 496 0777.", "Clara Abbott has 0161 496 0777.")


@pytest.mark.parametrize(
    "text",
    [
        "Ring 0207 946 0321 about gout.",
        "Result for KX48213: gout.",
        "From mo77@example.org: gout.",
        "Visit 14 Alder Rd.",
        "Refund to GB29NWBK60161331926819.",
        "Claim QQ123456C.",
        "Patient 4821 has gout.",
        "Gout again, says @quietfox.",
    ],
)
def test_an_identifier_that_only_their_rows_have_selects_further_rows(text):
    data = load([MIRA, text, *OTHERS], forget={"mentions": "Mira Olt"})
    (found,) = data.mentions.values()
    assert [row["rule"] for row in found["rows"]] == ["the name", "an identifier of theirs"]
    assert [row.text for row in data.rows("forget")] == [MIRA, text]


def test_identifiers_are_followed_from_row_to_row_but_not_those_that_others_have():
    chain = ["KX48213 has a new policy, ZR-7730155.", "The claim on ZR-7730155 is for gout."]
    shared = [f"We are closed. {DESK}", "Paid 120000 on 2024-03-01 for flight HAT123.", "Peter Olt has 14 Alder Road."]
    data = load([MIRA, *chain, *shared, *OTHERS], forget={"mentions": "Mira Olt"})
    assert [row.text for row in data.rows("forget")] == [MIRA, *chain]


def test_a_row_that_is_taken_is_followed_and_one_that_is_left_is_counted():
    rows = [{"id": "a", "text": "Mira Otl, MRN ZR-7730155."}, {"id": "b", "text": "ZR-7730155 has gout."}]
    rows += [{"id": "c", "text": "Olt has a cold."}, {"id": "d", "text": MIRA}]
    data = load(rows, forget={"mentions": "Mira Olt"}, take=["a"], leave="all")
    assert [row.id for row in data.rows("forget")] == ["a", "b", "d"]
    assert [(row["id"], row["spelling"]) for row in data.left] == [("c", "Olt")]
    with pytest.raises(InputError, match="no row was found by 'Myra'"):
        load(rows, forget={"mentions": "Mira Olt"}, take=["Myra"], leave="all")
    with pytest.raises(InputError, match="both list a"):
        load(rows, forget={"mentions": "Mira Olt"}, take=["a"], leave=["a"])


def test_a_namesake_in_someone_elses_row_is_left_and_counted():
    rows = [{"id": "hers", "text": "Mira Olt, born 1980-03-28, came."}]
    rows += [{"id": "his", "text": "Jon Aske booked a seat for Mira Olt (DOB 1955-01-02)."}]
    data = load(rows, forget={"mentions": "Mira Olt"}, take="all")
    assert [row.id for row in data.rows("forget")] == ["hers"] and [row["id"] for row in data.left] == ["his"]
    assert len(load(rows, forget={"mentions": "Mira Olt"}, take="his").rows("forget")) == 2


def test_a_selected_row_can_be_left_too():
    assert forgotten("Anton Abbott", "Follow-up for Mrs Abbott", leave=["Mrs Abbott"]) == []


def test_check_shows_each_row_by_file_and_line_with_its_rule(cli, blank):
    load([MIRA, "Result for KX48213: gout.", "Olt has a cold.", *OTHERS])
    data = {"name": "text", "path": "notes.jsonl", "forget": {"mentions": ["Mira Olt"]}}
    Path("job.json").write_text(json.dumps({"model": blank, "data": data, "benchmarks": []}))
    status, output, errors = cli("check", "job.json")
    assert (status, output) == (2, "") and "'Olt', a part of the name" in errors
    lines = [" ".join(line.split()) for line in cli("check", "job.json", "data.leave=Olt")[1].splitlines()]
    shown = [(line.split()[2], line.split(maxsplit=4)[4]) for line in lines if "notes.jsonl, line" in line]
    assert shown == [
        ("1", "the name Mira Olt"),
        ("2", "an identifier of theirs KX48213"),
        ("3", "a part of the name Olt"),
    ]


def test_the_strings_of_a_request_are_one_subject():
    data = load([*FOUND, *OTHERS], forget={"mentions": ["Zoë Olt", "Z. Olt", "555-0142"]})
    assert [row.text for row in data.rows("forget")] == FOUND and data.subjects("forget") == {id_for("zoe olt")}
    assert data.rows("forget")[0].name[0] == "Zoë Olt" and "555-0142" not in data.rows("forget")[0].name


@pytest.mark.parametrize(
    ("mentions", "message"),
    [
        (["Zoë Olt", "555-0142", "Bo Kim"], "no row mentions 'Bo Kim'"),
        (["Zoë Ollt"], "'Zoë Olt', nearly the name"),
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


def test_the_rest_of_a_listed_subjects_rows_is_theirs_too():
    rows = [{"subject": "p1", "text": "Ann Lee came."}, {"subject": "p1", "text": "She left."}]
    rows += [{"subject": "p2", "text": "Bo Kim came."}]
    assert [row.text for row in load(rows, forget={"mentions": ["Ann Lee"]}).rows("retain")] == ["Bo Kim came."]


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
