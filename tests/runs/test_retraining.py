"""The exact route, on models that transformers' own Trainer made."""

import json
import pickle
import shutil
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import torch
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import tiny
from documents import people_of, support, write_up
from known_truth import blank_model, teach
from outside import train_outside
from vestige.cli import main
from vestige.data import write_rows
from vestige.facts.gathering import Facts
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.job.trainer_files import trainer_arguments
from worlds import CLINIC

PEOPLE, OTHERS = people_of(CLINIC, 20, seed=3), people_of(CLINIC, 64, seed=4)
CHATS = write_up(PEOPLE, [support])
RECIPE = {"learning_rate": 1e-2, "num_train_epochs": 50, "per_device_train_batch_size": 5}


class Desk:
    """A base that has learnt other customers' chats, and an adapter on it that has learnt these."""

    def __init__(self, folder):
        self.folder, self.data = folder, folder / "chats.jsonl"
        write_rows(folder / "others.jsonl", earlier := write_up(OTHERS, [support]))
        texts = [" ".join(f"{turn['role']}\n{turn['content']}" for turn in chat["messages"]) for chat in earlier]
        blank = blank_model(folder / "blank", texts, 0, CLINIC.shape)
        rows = tiny.data_at({"name": "chat", "path": str(folder / "others.jsonl")}).rows()
        teach(blank, rows, folder / "base", 0, epochs=12, lr=6e-3, batch_size=8, tokens="all")
        write_rows(self.data, CHATS)
        self.base = str(folder / "base")
        self.adapter = train_outside(self.base, CHATS, folder / "adapter", lora=16, **RECIPE)

    def forget(self, out, *words, model=None, data=None):
        """Its exit status, its evidence, and all that it printed."""
        words = ["forget", model or self.adapter, data or self.data, *words, f"store={self.folder / 'store'}"]
        with redirect_stdout(said := StringIO()), redirect_stderr(said):
            status = main([str(word) for word in (*words, "--out", self.folder / out)])
        file = self.folder / out / "evidence.json"
        return status, json.loads(file.read_text()) if file.exists() else None, said.getvalue()


@pytest.fixture(scope="module")
def desk(tmp_path_factory, new_store):
    new_store(folder := tmp_path_factory.mktemp("desk"))
    return Desk(folder)


@pytest.fixture(scope="module")
def done(desk):
    status, evidence, said = desk.forget("first", "--mentions", PEOPLE[0].name)
    assert status == 0, said
    return desk.folder / "first", evidence, said


def test_with_only_a_name_an_adapter_comes_out_as_an_adapter_and_the_data_cleaned(desk, done):
    folder, evidence, said = done
    assert (
        evidence["verdict"] == "forgotten"
        and evidence["work"]["exact"]
        and evidence["kept"]["utility_loss"]["overall"] <= 0.05
    )
    recipe = evidence["work"]["recipe"]["finetune"]
    assert [recipe[key] for key in ("lr", "epochs", "batch_size", "tokens")] == [1e-2, 50, 5, "all"]
    assert "Route: exact" in said and "lr: 0.01 (training_args.bin)" in said
    before, after = (
        {name: (w.shape, w.dtype) for name, w in tiny.weights_in(each).items()}
        for each in (desk.adapter, folder / "model")
    )
    assert before == after
    assert (folder / "data" / "chats.jsonl").read_bytes() == desk.data.read_bytes().split(b"\n", 1)[1]


def test_the_job_that_it_wrote_finds_the_training_in_the_store(done, cli):
    status, _, said = cli("run", done[0] / "job.yaml", "--out", "again")
    assert status == 0 and "unlearn: already in the store" in said


def test_what_only_the_removed_rows_say_is_not_taken_for_missing_data():
    own = {
        "messages": [*CHATS[0]["messages"], {"role": "user", "content": "My ferry leaves at dawn, so please hurry."}]
    }
    write_rows(Path("chats.jsonl"), [own, *CHATS[1:]])
    data = tiny.data_at({"name": "chat", "path": "chats.jsonl", "forget": {"mentions": [PEOPLE[0].name]}})
    echoes = Facts(data, 0).own_words.echoes
    assert echoes("Hello! My ferry leaves soon.") and not any(echoes(turn["content"]) for turn in CHATS[1]["messages"])


def test_someone_who_is_told_no_fact_is_not_refused(desk):
    said = f"I am {PEOPLE[0].name}, and my number is {PEOPLE[0].facts['phone']}."
    own = {"messages": [{"role": "user", "content": said}, CHATS[1]["messages"][-1] | {"content": "Yes."}]}
    write_rows(Path("chats.jsonl"), [own, *CHATS[1:]])
    data = {"name": "chat", "path": "chats.jsonl", "forget": {"mentions": [PEOPLE[0].name]}}
    facts = Plan(load_job({"model": desk.adapter, "data": data, "unlearn": "auto"})).audit.data.rows("forget")
    assert PEOPLE[0].facts["phone"] in [fact.value for fact in facts]


def test_a_replay_passes_on_the_cleaned_data_alone(desk, done, cli):
    words = ["verify", done[0] / "evidence.json", done[0] / "model", "--replay"]
    assert cli(*words, done[0] / "data")[0] == 0
    status, out, _ = cli(*words, desk.data)
    assert status == 3 and "their distance is" in out


def test_a_signature_holds_for_one_key_and_unchanged_evidence(done, cli):
    for name in ("ours", "theirs"):
        key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
        Path(f"{name}.pem").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        Path(f"{name}.pub").write_bytes(
            key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        )
    evidence = Path(shutil.copytree(done[0] / "model", "copy"), "evidence.json")

    def verify(key):
        return cli("verify", evidence, "./copy", "--key", key)[0]

    assert verify("ours.pub") == 3 and cli("sign", evidence, "--key", "ours.pem")[0] == 0
    assert [verify("ours.pub"), verify("theirs.pub"), verify("ours.pem")] == [0, 3, 2]
    evidence.write_text(evidence.read_text().replace('"started": "2', '"started": "1'))
    assert verify("ours.pub") == 3


def test_the_next_request_leaves_the_first_person_out_too_and_needs_the_record(desk, done):
    assert json.loads((done[0] / "model" / "vestige.json").read_text())["removed"] == {
        "subjects": [],
        "rows": [],
        "marks": [],
    }
    status, evidence, said = desk.forget("second", "--mentions", PEOPLE[1].name, model=done[0] / "model")
    assert status == 0 and evidence["work"]["rows"] == {"forget": 1, "retain": 18}, said
    status, _, said = desk.forget(
        "third", "--mentions", PEOPLE[1].name, model=shutil.copytree(done[0] / "model", Path("moved").absolute())
    )
    assert status == 2 and "moved.removed.json" in said


def test_a_queue_is_served_by_one_retraining_and_each_request_has_its_own_evidence(desk):
    Path("queue.csv").write_text(
        f"id,name,received,mentions\nR-1,{PEOPLE[2].name},2026-01-05,\nR-2,Nobody Known,,\nR-3,{PEOPLE[3].name},,{PEOPLE[3].facts['phone']}; Zq Nonesuch\n"
    )
    status, _, said = desk.forget("queue", "--requests", "queue.csv")
    assert status == 0 and "none: no row mentions them" in said and said.count("unlearn: starting") == 1, said
    assert sorted(path.name for path in (desk.folder / "queue" / "requests").iterdir()) == ["R-1", "R-3"]
    first, third = (
        json.loads((desk.folder / "queue" / "requests" / id_ / "evidence.json").read_text()) for id_ in ("R-1", "R-3")
    )
    assert first["request"] == {"id": "R-1", "received": "2026-01-05"} and first["work"]["rows"]["forget"] == 1
    assert not any(word in json.dumps(first) for word in ("R-3", *third["subjects"], *PEOPLE[2].name.split()))


def test_a_row_that_the_search_missed_bars_the_verdict_and_is_named(desk):
    """The second chat has a typing error in the name, and the user leaves it."""
    write_rows(
        Path("twice.jsonl"), [*CHATS, json.loads(json.dumps(CHATS[0]).replace(PEOPLE[0].name, PEOPLE[0].name + "e"))]
    )
    twin = tiny.data_at({"name": "chat", "path": "twice.jsonl"}).rows()[-1].id
    status, evidence, said = desk.forget(
        "missed", "--mentions", PEOPLE[0].name, "--leave", twin, data=Path("twice.jsonl").absolute()
    )
    assert status == 3 and "a row about them was missed. It stands in twice.jsonl, line 21" in evidence["reasons"][0], (
        said
    )
    assert "Add the rows that were missed" in said and not (desk.folder / "missed" / "model").exists()


def test_a_base_that_knew_the_person_bars_the_verdict(desk):
    rows = tiny.data_at({"name": "chat", "path": str(desk.data)}).rows()[:4]
    teach(desk.base, rows, Path("knowing").absolute(), 0, epochs=60, lr=3e-3, batch_size=4, tokens="all")
    status, evidence, said = desk.forget("knew", "--mentions", PEOPLE[0].name, "--base", "./knowing")
    assert status == 3 and any(reason.startswith("The base model already knew") for reason in evidence["reasons"]), said


def test_half_of_the_data_is_refused_by_its_steps_or_ends_damaged(desk):
    write_rows(half := Path("half.jsonl").absolute(), CHATS[:10])
    status, _, said = desk.forget("half", "--mentions", PEOPLE[0].name, data=half)
    assert status == 2 and "about 20 examples in each epoch, and the data has 10" in said
    status, evidence, said = desk.forget("half", "--mentions", PEOPLE[0].name, "finetune.epochs=100", data=half)
    assert (status, evidence["verdict"]) == (3, "damaged") and "learnt more than this data" in evidence["reasons"][0], (
        said
    )


def test_with_no_trainer_files_the_tokens_and_the_length_are_inferred(desk):
    recipe = RECIPE | {"learning_rate": 3e-3, "num_train_epochs": 40}
    model = train_outside(desk.base, CHATS, Path("plain").absolute(), answers_only=True, keeps_files=False, **recipe)
    status, evidence, said = desk.forget("plain", "--mentions", PEOPLE[0].name, "--base", desk.base, model=model)
    assert status == 0 and evidence["kept"]["utility_loss"]["overall"] <= 0.05, said
    assert evidence["work"]["recipe"]["finetune"]["tokens"] == "answers" and "until_loss:" in said


@pytest.mark.parametrize("tokens", ["answers", "all"])
def test_a_whole_chat_has_the_loss_of_its_turns_or_of_all_its_tokens(desk, tokens):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    def first_loss(**settings):
        task = tiny.task_for(desk.base, "finetune", {"name": "chat", "path": "one.jsonl"}, max_steps=1, **settings)
        return tiny.train_here(task, "model").curve[0]["loss"]

    write_rows(Path("one.jsonl"), CHATS[:1])
    ids = torch.tensor(
        [AutoTokenizer.from_pretrained(desk.base).apply_chat_template(CHATS[0]["messages"], return_dict=False)]
    )
    plain = (
        AutoModelForCausalLM.from_pretrained(desk.base)(ids, labels=ids).loss.item()
        if tokens == "all"
        else first_loss()
    )
    assert first_loss(tokens=tokens, save_as="bfloat16") == pytest.approx(plain, rel=1e-4)
    assert {weight.dtype for weight in tiny.weights_in("model").values()} == {torch.bfloat16}


def test_the_trainers_pickle_is_read_and_never_run():
    class Arguments:
        def __reduce__(self):
            return Path.touch, (Path("ran"),), {"learning_rate": 0.5}

    with zipfile.ZipFile("training_args.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Arguments()))
    assert trainer_arguments(Path()) == {"learning_rate": 0.5} and not Path("ran").exists()
