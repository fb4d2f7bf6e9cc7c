"""How well a full name alone finds a person's rows, and how many identifiers are found whole, on public data.

python tests/studies/finding.py FOLDER, where FOLDER holds tau-airline/, lume/ and aci-bench/
"""

import csv
import json
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
from vestige import InputError
from vestige.data import write_rows
from vestige.facts.documents.finder import Finder
from vestige.metrics import contains

FOLDER, SCRATCH = Path(sys.argv[1]), Path(tempfile.mkdtemp())


def table(path):
    with (FOLDER / path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def score(title, section, owners, findable):
    """`owners` has each row's person. A request that stops is run again with its doubtful rows left."""
    found, wrong, stopped = set(), [], []
    names = sorted(filter(None, set(owners.values())))
    for name in names:
        request = section | {"forget": {"mentions": [name]}}
        try:
            data = tiny.data_at(request)
        except InputError as error:
            stopped.append(f"{name}: {error}")
            try:
                data = tiny.data_at(request | {"leave": "all"})
            except InputError:
                continue
        for row in next(iter(data.mentions.values()))["rows"]:
            if owners[row["id"]] == name:
                found.add(row["id"])
            else:
                wrong.append(f"{name}: {row}")
    selected = len(found) + len(wrong)
    print(
        f"{title}: {len(found & findable)} of {len(findable)} rows found, and {len(found - findable)} others of theirs"
    )
    print(f"  {len(wrong)} of {selected} selected are someone else's; {len(stopped)} of {len(names)} requests stop")
    if "--details" in sys.argv:
        print(*stopped, *wrong, f"missed: {sorted(findable - found)}", sep="\n")


def airline():
    truth = {row["id"]: row for row in table("tau-airline/truth.csv")}
    path = FOLDER / "tau-airline/chats.jsonl"
    chats = {json.loads(line)["id"]: line for line in path.read_text().splitlines()}
    findable = {id_ for id_, row in truth.items() if row["name"] in chats[id_] or row["user_id"] in chats[id_]}
    score(
        "tau-airline", {"name": "chat", "path": str(path)}, {id_: row["name"] for id_, row in truth.items()}, findable
    )


def lume_people():
    people = {}
    for name in ("forget", "retain"):
        for row in map(json.loads, (FOLDER / f"lume/{name}.jsonl").read_text().splitlines()):
            person, kind = re.fullmatch(r"(.*)(sc\d+|qa\d+)", row["id"]).groups()
            people.setdefault(person, {})["biography" if kind.startswith("sc") else kind] = row
    return {re.search(r"date of (.*)\?", rows["qa0"]["input"])[1]: rows for rows in people.values()}


def lume():
    people = lume_people()
    write_rows(SCRATCH / "lume.jsonl", (row for rows in people.values() for row in rows.values()))
    owners = {row["id"]: name for name, rows in people.items() for row in rows.values()}
    score("lume", {"path": str(SCRATCH / "lume.jsonl")}, owners, set(owners))


def visits():
    patients = {row["encounter_id"]: row for row in table("aci-bench/patients.csv")}
    names = {id_: [row["patient_firstname"], row["patient_familyname"]] for id_, row in patients.items()}
    owners = {id_: " ".join(map(str.strip, name)).title() if all(name) else "" for id_, name in names.items()}
    section = {
        "name": "text",
        "path": str(FOLDER / "aci-bench/visits.csv"),
        "columns": {"text": "note", "id": "encounter_id"},
    }
    score("aci-bench", section, owners, {id_ for id_, name in owners.items() if name})


def is_whole(fact, answer, kind):
    """The answers give numbers as bare digits and dates as ISO does. An address may be worded otherwise."""
    if kind == "qa0":
        return contains(fact, answer)
    if kind == "qa4":
        return fact.startswith(answer.split()[0]) and fact.rstrip(".").endswith(answer.rstrip(".").split()[-1])
    return re.sub(r"[\W_]", "", fact).lower() == re.sub(r"[\W_]", "", answer).lower()


def identifiers():
    people = lume_people()
    texts = {name: "{input} {output}".format(**rows["biography"]) for name, rows in people.items()}
    write_rows(SCRATCH / "lives.jsonl", ({"subject": name, "name": name, "text": text} for name, text in texts.items()))
    whole = dict.fromkeys(("qa0", "qa1", "qa2", "qa3", "qa4"), 0)
    for start in range(0, len(people), 25):
        request = {"forget": {"subjects": list(people)[start : start + 25]}, "leave": "all"}
        data = tiny.data_at({"name": "text", "path": str(SCRATCH / "lives.jsonl"), **request})
        for name, spans in Finder(data).spans.items():
            facts = [span.value for span in spans if span.kind == "identifier"]
            for kind in whole:
                answer = people[name][kind]["output"]
                if any(is_whole(fact, answer, kind) for fact in facts):
                    whole[kind] += 1
                elif "--details" in sys.argv:
                    print(f"{answer!r} not among {facts}: {texts[name]}")
    print(f"lume: {sum(whole.values())} of {5 * len(people)} identifiers found whole; by question {whole}")


studies = [airline, visits, lume, identifiers]
for study in [each for each in studies if each.__name__ in sys.argv] or studies:
    study()
