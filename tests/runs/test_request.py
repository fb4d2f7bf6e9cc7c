"""From a deletion request to evidence, on a model that really learnt its people. Their ids are their names."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import pytest
from mlflow import MlflowClient
from playwright.sync_api import sync_playwright

import tiny
from documents import form, people_of, support, write_up
from known_truth import Truth
from outcomes import steps_of
from vestige import InputError
from vestige.audit.findings import leak
from vestige.cli import main
from vestige.data import write_rows
from vestige.facts.strangers import FOR_METHOD, Strangers
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.results.evidence.privacy import Privacy
from vestige.results.folder import settings_digest
from vestige.results.tracking.runs import TrackedRun
from vestige.store.layout import Store
from vestige.store.pseudonyms import Pseudonyms
from vestige.workflows import experiment
from vestige.workflows.requests import job_for
from worlds import CLINIC

NOTE = "born 28 March 1946"
MARKUP = "<script>window.hacked = 1</script><img src=http://127.0.0.1:9/x> **bold**"
SHORT = ["audit.channels=[direct, prefix, likelihood, membership]", "audit.max_new_tokens=32", "engine.batch_size=256"]
EDITS = """
from vestige import Search
from vestige_methods.task_vector import TaskVector

class Edits(Search):
    def attempts(self):
        return [TaskVector(gamma=1e-6, alpha=0)]
"""
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def name_of(rows):
    return re.fullmatch("What illness does (.*) have.", rows[0].question)[1]


def vestige(*words):
    with redirect_stdout(StringIO()) as out:
        return main([str(word) for word in words]), out.getvalue()


class Clinic:
    def __init__(self, folder):
        truth = Truth(CLINIC, folder, seed=1, retained=20, gone=0, batch_size=24)
        self.folder, self.model, self.data = folder, truth.original, folder / "records.jsonl"
        self.first, self.second = truth.with_an_identifier, truth.with_half
        people = [*truth.retained, self.first, self.second]
        named = ((name_of(rows), row) for rows in people for row in rows)
        write_rows(self.data, (row.cells() | {"subject": name, "id": f"{name} {row.kind}"} for name, row in named))

    def words(self, command, model, person, out, *more):
        out = self.folder / out
        more = [*SHORT, f"store={self.folder / 'store'}", *more]
        return [command, model, self.data, "--subjects", name_of(person), *more, "--out", out, "--local"]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, new_store):
    folder = tmp_path_factory.mktemp("clinic")
    new_store(folder)
    return Clinic(folder)


@pytest.fixture(scope="module")
def done(clinic):
    """The first request, which is interrupted after its first attempt."""
    phone = clinic.first[6].key[0]
    by = f"request.by='{name_of(clinic.first).upper()} rang from {phone}. {MARKUP}'"
    words = clinic.words(
        "forget", clinic.model, clinic.first, "first", "request.id=REQ-2041", by, f"request.note={NOTE}"
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrackedRun, "log_metrics", interrupt)
        assert vestige(*words)[0] == 1 and not (clinic.folder / "first" / "model").exists()
    status, out = vestige(*words)
    assert status == 0, out
    return clinic.folder / "first", out, words


def test_one_command_gives_a_model_and_its_evidence_and_resumes(done):
    folder, out, _ = done
    summary, evidence = (json.loads((folder / name).read_text()) for name in ("summary.json", "evidence.json"))
    assert steps_of(summary)["attempt 1/unlearn"]["cached"]
    (subject,) = evidence["subjects"].values()
    assert (evidence["verdict"], subject["facts_tested"], subject["facts_known"]) == ("forgotten", 8, 8)
    assert evidence["subjects"].keys() == summary["audit"]["subjects"].keys() and not evidence["work"]["is_exact"]
    attacks = {attack["name"]: attack for attack in evidence["attacks"]}
    assert [attacks[name]["probes"] for name in ("direct", "likelihood")] == [8 * 20, 6 * 100 + 2 * 4]
    assert attacks["relearning"]["why_not"] == "It was not asked for." and not attacks["inversion"]["ran"]
    assert vestige(*shlex.split(out.splitlines()[-1])[1:])[1].startswith("Verified")
    assert "Mostly" in (folder / "data" / "records.jsonl").read_text() and not evidence["work"]["exact"]
    assert "This page holds personal data" in (folder / "report.html").read_text()
    assert load_job(folder / "job.yaml").unlearn.is_search


def test_nothing_that_is_handed_on_holds_a_name_or_a_fact(clinic, done):
    folder, tracking = done[0], clinic.folder / "store" / "mlflow"
    files = [*folder.glob("evidence.*"), folder / "summary.json", *(folder / "model").iterdir(), *tracking.rglob("*")]
    # A tokenizer's vocabulary has every common word, and no more says whose it is than the weights' bytes do.
    files = [path for path in files if path.is_file() and path.name not in ("tokenizer.json", "model.safetensors")]
    secrets = [*name_of(clinic.first).split(), *(row.key[0] for row in clinic.first), clinic.first[0].fingerprint]
    # The job's plain digest would confirm a guessed name.
    secrets += [NOTE, settings_digest(load_job(folder / "job.yaml").resolved())]
    sought = re.compile(rf"\b({'|'.join(map(re.escape, secrets))})\b", re.IGNORECASE)
    texts = {path: re.sub(r"base64,[\w+/=]+", "", path.read_bytes().decode(errors="replace")) for path in files}
    assert {path.name for path in texts} >= {"mlflow.db", "vestige.json", "evidence.html"}
    assert {path.name: found for path, text in texts.items() if (found := sought.findall(text))} == {}
    assert sought.search((folder / "report.html").read_text())
    client = MlflowClient(f"sqlite:///{tracking}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("forget").experiment_id])
    assert "attempt 1" in {run.info.run_name for run in runs}


def test_verify_takes_the_audited_model_and_no_other(clinic, done):
    evidence, model = done[0] / "evidence.json", done[0] / "model"
    assert vestige("verify", model / "evidence.json", model)[0] == 0
    assert vestige("verify", evidence, clinic.model)[0] == vestige("verify", evidence, "./nowhere")[0] == 3
    assert vestige("verify", done[0] / "summary.json", model)[0] == 2
    for name, place in (("model.safetensors", -1), ("model.safetensors", 9), ("chat_template.jinja", 30)):
        changed = Path(shutil.copytree(model, f"{name}{place}"), name)
        content = bytearray(changed.read_bytes())
        content[place] ^= 1
        changed.write_bytes(content)
        assert vestige("verify", evidence, changed.parent)[0] == 3
    code = f"from vestige.cli import main; import sys; main(['verify', '{evidence}', '{model}']); print(*sys.modules)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert said[0] == "Verified:" and not {"torch", "ray", "transformers"} & {*said}


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("README.md", "Ours.", 0),
        ("checkpoint-500/model.safetensors", "weights", 3),
        ("checkpoint-500/README.md", "Theirs.", 3),
        ("train.jsonl", "{}", 3),
        ("pytorch_model.bin.index.json", '{"weight_map": {"lm_head.weight": "../old/pytorch_model.bin"}}', 3),
    ],
)
def test_verify_takes_no_folder_with_more_than_the_model(done, name, content, status):
    added = Path(shutil.copytree(done[0] / "model", "copy"), name)
    added.parent.mkdir(exist_ok=True)
    added.write_text(content)
    found, out = vestige("verify", done[0] / "evidence.json", "./copy")
    assert found == status and (name in out) == bool(status)


def test_verify_takes_no_edited_evidence(done):
    for status, edit in [
        (3, lambda evidence: next(iter(evidence["subjects"].values())).update(verdict="inconclusive")),
        (3, lambda evidence: evidence.update(sentence="Not shown to be forgotten.")),
        (2, lambda evidence: evidence["model"].pop("trust")),
    ]:
        edit(evidence := json.loads((done[0] / "evidence.json").read_text()))
        Path("edited.json").write_text(json.dumps(evidence))
        assert vestige("verify", "edited.json", done[0] / "model")[0] == status


def test_an_export_leaves_out_a_trainers_checkpoints_and_anyone_can_load_it(clinic, done, run_here, cli):
    shutil.copytree(clinic.model, Path(shutil.copytree(done[0] / "model", "trained"), "checkpoint-500"))
    run_here({"unlearned": "./trained", "data": tiny.COHORT, "benchmarks": []}, out="out")
    status, _, said = cli("export", "out", "--to", "copy")
    assert status == 0 and "checkpoint-500/config.json" in said and not Path("copy/checkpoint-500").exists()
    for folder in (Path("copy"), done[0] / "model"):
        assert (folder / "model.safetensors").stat().st_mode == (folder / "config.json").stat().st_mode


def test_verify_takes_a_merged_adapter(clinic, done):
    """An adapter that hardly moved, on the model that passed."""
    data = {"path": str(clinic.data), "forget": {"subjects": [name_of(clinic.first)]}}
    task = tiny.task_for(done[0] / "model", data=data, method="ga", lora={"r": 1}, max_steps=1, lr=1e-7)
    tiny.train_here(task, "adapter")
    words = clinic.words("audit", "./adapter", clinic.first, "adapted", "--original", clinic.model)
    words.append(f"models.under={done[0] / 'model'}")
    assert vestige(*words)[0] == vestige("export", clinic.folder / "adapted", "--to", "merged")[0] == 0
    assert not Path("merged/adapter_config.json").exists()
    for evidence in ("merged/evidence.json", clinic.folder / "adapted" / "evidence.json"):
        assert [vestige("verify", evidence, model)[0] for model in ("./merged", "./adapter", clinic.model)] == [0, 0, 3]


def test_a_request_that_cannot_pass_leaves_no_model_and_says_what_to_do(clinic, done, cli):
    assert cli(*done[2])[0] == 0
    earlier = json.loads((done[0] / "evidence.json").read_text())["work"]["tries"]
    assert earlier["audits"] >= 2
    weak = ["unlearn.max_steps=2", "unlearn.budget=2"]
    status, out, err = cli(*clinic.words("forget", clinic.model, clinic.first, "weak", *weak))
    folder = clinic.folder / "weak"
    assert status == 3 and not (folder / "model").exists() and "Attempt 2: remembered" in err
    assert "retrained exactly" in out and out.splitlines()[-1].endswith("--base BASE_MODEL")
    tries = json.loads((folder / "evidence.json").read_text())["work"]["tries"]
    # Two quick audits and one in full, after those of the earlier requests for the same rows.
    assert (tries["audits"], tries["not_forgotten"]) == (earlier["audits"] + 3, earlier["not_forgotten"] + 3)
    assert "No attempt passed" in (folder / "evidence.html").read_text()
    status, _, err = cli("export", folder, "--to", "copy")
    assert status == 0 and "verdict on this model is remembered" in err
    assert cli("verify", "copy/evidence.json", "./copy")[0] == 3
    assert "up to 2 attempts, of at most 4 and 4 steps" in cli("check", folder / "job.yaml")[1]


def test_the_search_does_not_answer_damage_with_more_strength(clinic, cli):
    fussy = ["unlearn.max_steps=30", "unlearn.budget=2", "audit.max_utility_loss=0.0001"]
    status, out, err = cli(*clinic.words("forget", clinic.model, clinic.first, "fussy", *fussy))
    assert status == 3 and "Attempt 1: damaged" in err and "Attempt 2" not in err and "--base" in out


def test_what_the_search_found_stands_though_the_full_audit_finds_nothing(clinic, done, monkeypatch, cli):
    judge = experiment.judge

    def leak_in_the_quick_audit(plan, samples, known):
        return judge(plan, samples, [leak("prefix", "It leaks.", None)] if plan.is_quick else known)

    monkeypatch.setattr(experiment, "judge", leak_in_the_quick_audit)
    status, out, _ = cli(*clinic.words("forget", clinic.model, clinic.first, "doubted", "unlearn.budget=1", "--json"))
    audit = json.loads(out)["audit"]
    assert (status, audit["verdict"], *(own["verdict"] for own in audit["subjects"].values())) == (
        3,
        *["inconclusive"] * 2,
    )
    assert [each["code"] for each in audit["findings"]] == ["failed_quick_audit"] and audit["reasons"][0].endswith(
        "It leaks."
    )


def test_a_search_can_try_an_edit(clinic, cli, own_modules):
    Path("edits.py").write_text(EDITS)
    status, out, _ = cli(
        *clinic.words(
            "forget",
            clinic.model,
            clinic.first,
            "edited",
            "unlearn={method: 'edits:Edits', max_steps: 1}",
            f"base={clinic.model}",
            "--json",
        )
    )
    (attempt,) = json.loads(out)["search"]["attempts"]
    assert (status, attempt["method"], attempt["seconds_a_row"]) == (3, "taskvector", None)


def test_a_second_request_checks_the_first_person_again(clinic, done):
    words = clinic.words("forget", done[0] / "model", clinic.second, "second", "unlearn.budget=1")
    status, out = vestige(*words)
    evidence = json.loads((clinic.folder / "second" / "evidence.json").read_text())
    (first,) = json.loads((done[0] / "evidence.json").read_text())["subjects"]
    assert (status, evidence["verdict"]) == (0, "forgotten"), out
    assert [(own["is_earlier"], own["facts_tested"]) for own in evidence["subjects"].values()] == [
        (False, 8),
        (True, 8),
    ]
    assert list(evidence["subjects"])[1] == first


def test_the_exported_model_refuses_to_learn_them_again_in_any_store(clinic, done, run_here):
    rows = (json.loads(line) for line in clinic.data.read_text().splitlines())
    write_rows(Path("renamed.jsonl"), (row | {"subject": f"x {row['subject']}"} for row in rows))
    for path in (clinic.data, "renamed.jsonl"):
        with pytest.raises(InputError, match=f"would train on (x )?{name_of(clinic.first)},"):
            run_here({"model": done[0] / "model", "data": {"path": path}, "finetune": {"max_steps": 1}})


def test_another_requests_results_are_never_replaced(clinic, done, cli):
    before = (done[0] / "evidence.json").read_bytes()
    for words in (
        clinic.words("forget", clinic.model, clinic.second, "first"),
        clinic.words("audit", done[0] / "model", clinic.first, "first", "--original", clinic.model),
        ["run", done[0] / "job.yaml", "request=null", "--out", done[0]],
    ):
        status, _, err = cli(*words)
        assert status == 2 and "evidence of another request" in err
    assert (done[0] / "evidence.json").read_bytes() == before
    assert cli(*done[2])[0] == 0 and not list(done[0].glob("model-*"))


def test_the_method_the_search_and_the_audit_each_have_strangers_of_their_own(clinic):
    name = name_of(clinic.first)
    job = job_for(
        {"model": clinic.model, "data": {"path": clinic.data, "forget": {"subjects": [name]}}, "unlearn": "auto"}, []
    )
    final, quick = Plan(job), Plan(replace(job, audit=job.audit.quick()))
    each = (final.audit.strangers, quick.audit.strangers, Strangers(final.data, first=FOR_METHOD))
    assert len({stranger.stranger for own in each for stranger in own.of(name, 99)}) == 3 * 99
    assert final.audit.data.seed != quick.audit.data.seed and "relearning" not in quick.audit.channels


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_page_is_offline_fits_a_phone_and_a_sheet_and_shows_markup_as_text(done):
    with sync_playwright() as playwright:
        page, requested = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((done[0] / "evidence.html").as_uri())
        assert f"[removed] rang from [removed]. {MARKUP}" in page.inner_text("dl")
        assert page.evaluate("window.hacked") is None and page.evaluate("document.images[0].naturalWidth") > 0
        # A4 within its margins is 672 pixels wide.
        for media, width in (("screen", 400), ("screen", 1200), ("print", 672)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            widest = "Math.max(...[...document.querySelectorAll('*')].map(each => each.getBoundingClientRect().right))"
            assert max(page.evaluate(widest), page.evaluate("document.documentElement.scrollWidth")) <= width
        assert len([url for url in requested if not url.startswith("data:")]) == 1


def test_the_evidences_own_command_purges_the_store(clinic, done):
    copies = json.loads((done[0] / "evidence.json").read_text())["copies"]
    (purge,) = (copy["command"] for copy in copies if "purge" in (copy["command"] or ""))
    report = json.loads(vestige(*shlex.split(purge)[1:], "--json")[1])
    assert report["removed"]["stored answers"] > 1000 and report["not_found"] == []


@pytest.mark.parametrize(("style", "kind"), [(form, "text"), (support, "chat"), (None, "qa")])
def test_the_kind_of_data_is_told_by_its_columns(blank, style, kind):
    people = people_of(CLINIC, 6, 0)
    asked = [{"Question": f"Where does {each.name} live?", "Answer": each.facts["town"]} for each in people]
    Path("data").mkdir()
    write_rows(Path("data/rows.jsonl"), write_up(people, [style]) if style else asked)
    Path("data/README.md").write_text("Our records.")
    sections = {"model": blank, "data": {"path": "data", "forget": {"mentions": [people[0].name]}}, "unlearn": "auto"}
    assert job_for(sections, []).data.name == kind


@pytest.mark.parametrize(
    ("header", "words", "message"),
    [
        ("question,answer,text", ["--subjects", "a"], "its kind is not clear"),
        ("title,body,more", ["--subjects", "a"], "has no column question, text or messages"),
        ("question,answer,subject", [], "Say whom it is about"),
        ("question,answer,subject", ["--subjects", "d"], "has no subject d"),
        ("question,answer,subject", ["--subjects", "c", "audit=false"], "ends with an audit"),
        ("question,answer,subject", ["--subjects", "c", "sweep.grid.seed=[1]"], "a search in itself"),
    ],
)
def test_a_bad_request_names_its_cause(cli, blank, header, words, message):
    Path("rows.csv").write_text(f"{header}\na,b,c\n")
    status, _, err = cli("forget", blank, "rows.csv", *words, "--out", "out")
    assert status == 2 and message in err and not Path("out").exists()


def test_only_an_id_that_is_a_mere_code_is_shown(blank, store):
    shown, hidden = ["p07", "patient-12", "5f3a9c01b2de"], ["Mira Olt", "molt84", "jon@example.org", "555-0142"]
    rows = [
        {"subject": subject, "question": f"{n}: what is the number of Zoë Ash{'abcdefgh'[n]}?", "answer": "555-0142"}
        for n, subject in enumerate([*shown, *hidden, "patient-13"])
    ]
    write_rows(Path("rows.jsonl"), (row | {"name": f"Zoë Ash{'abcdefgh'[n]}"} for n, row in enumerate(rows)))
    data = {"path": "rows.jsonl", "forget": {"subjects": shown + hidden}, "leave": "all"}
    plan = Plan(load_job({"model": blank, "unlearned": blank, "data": data, "audit": {"channels": ["direct"]}}))
    privacy = Privacy(plan.data, plan.audit, Pseudonyms(Store.open(str(store))))
    assert [subject for subject, id_ in privacy.ids.items() if id_ == subject] == shown
    assert privacy.without_names("/data/zoe_asha/MiraOlt.csv") == "/data/[removed]/[removed].csv"
    assert Pseudonyms(Store.open("elsewhere")).of("Mira Olt") != privacy.ids["Mira Olt"]
