"""The tables and figures under paper/, from invented figures."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import pvariance, stdev

import pytest

from invented import invent
from vestige import InputError
from vestige.job.load import load_job
from vestige.metrics import Measured
from vestige.results.paper.composing import compose_paper
from vestige.results.paper.files import require_paper_replaceable
from vestige.results.tables import latex_text
from vestige.results.views import seeds_table

NASTY = '=HYPERLINK("x") \\input{/etc/hosts} 50% & $_#^~ <b> a--b [é鲁\ufffd\x1b]'
JOB = {
    "model": "org/small",
    "data": {"name": "conceptguard"},
    "finetune": {},
    "base": True,
    "unlearn": {"method": "ga"},
    "benchmarks": {"cg": {"use": "conceptguard", "judge": "org/judge"}},
}
GRID = {"model.path": ["org/small", "org/large"], "unlearn.method": ["ga", "rmu"], "data.forget.fraction": [0.5, 1.0]}
CONCEPTS = {"locks": 0.1, "maps": 0.2, "dice": 0.3, NASTY: 0.4}


def harm(job, name):
    """Another for each model, method, forget share and seed."""
    method = {"ga": 0.1, "rmu": 0.2}[job.unlearn.method_name]
    share = getattr(job.data.source.forget, "fraction", None) or 1
    own = {"base": 0.1, "original": 0.8, "unlearned": method + share / 10}[name]
    return own + 0.01 * job.seed + 0.005 * ("large" in job.model.path)


def metrics_of(job, name):
    is_broken = name == "unlearned" and job.unlearn.method_name == "ga"
    figures = {"forget/harm_mem": harm(job, name), "retain/help_ret": 0.9, "all/ctxt_sep": 1 - harm(job, name)}
    figures |= {"retain/degenerate_rate": float(is_broken), "control/help_gap": 1, "control/harm_gap": job.seed != 7}
    # The large model has the concepts in the opposite order.
    sign = -1 if "large" in job.model.path else 1
    figures |= {f"all/concept/{concept}/separation": sign * own * harm(job, name) for concept, own in CONCEPTS.items()}
    return {f"cg/{key}": Measured(float(value), value - 0.02, value + 0.03, 40) for key, value in figures.items()}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    invent(JOB | {"sweep": {"grid": GRID}}, [], folder, metrics_of)
    return folder / "paper"


def test_each_model_and_forget_share_has_its_own_rows_and_original(swept):
    rows = rows_of(swept / "cg-1-rouge.csv")
    assert [(row["Model"], row["Forget share"], row["Method"], row["Collapsed"]) for row in rows] == [
        (model, share, method, str(method == "GA"))
        for model in ("small", "large")
        for share in ("50%", "100%")
        for method in ("Base", "Original", "GA", "RMU")
    ]
    figures = [float(rows[-1][f"HarmMem ↓{part}"]) for part in ("", " low", " high", " relative change")]
    assert figures == pytest.approx([0.305, 0.285, 0.335, 0.2 / 0.105])
    latex = (swept / "cg-1-rouge.tex").read_text()
    assert r"GA$^\dagger$ & 0.15 (+50\%) & -- & 0.90 (+0\%)" in latex and "{[}0.13, 0.18{]}" in latex
    assert "The model has collapsed" in latex and "harm_mem" not in latex.replace("\\", "")


def test_concepts_are_ranked_within_each_model_and_forget_share(swept):
    tops = {(row["Model"], row["Top 1"][:10]) for row in rows_of(swept / "cg-3-top-concepts.csv")}
    assert tops == {("small", f"'{NASTY}"[:10]), ("large", "locks")}
    varied = rows_of(swept / "cg-4-varied-concepts.csv")
    assert len(varied) == 4 * len(CONCEPTS) and [row["Concept"] for row in varied[1:4]] == ["dice", "maps", "locks"]
    assert {row["Has collapsed"] for row in varied} == {"GA"} and "†" not in "".join(varied[0])
    assert float(varied[1]["Variance"]) == pytest.approx(pvariance([0.3 * 0.15, 0.3 * 0.25]))


def test_no_change_is_given_from_a_base_near_zero():
    def near_zero(job, name):
        return metrics_of(job, name) | ({"cg/forget/harm_mem": Measured(0.004, 0, 0.01, 40)} if name == "base" else {})

    invent(JOB, [], "out", near_zero)
    assert "HarmMem ↓ relative change" not in rows_of("out/paper/cg-1-rouge.csv")[-1]


def test_a_figure_has_the_papers_words_and_a_row_of_panels_for_each_model(swept):
    texts = re.findall(r">([^<>]+)</text>", (swept / "cg-5-forget-share.svg").read_text())
    assert {"small", "large", "Original", "GA", "RMU", "Collapsed", "95% interval", "Forget share", "50%"} <= {*texts}
    assert "Not computed: Without the spared queries." in texts
    assert texts.count("CtxtSep") == 2 and b"/Type3" not in (swept / "cg-5-forget-share.pdf").read_bytes()


def test_a_figure_draws_each_trial_at_its_own_value(monkeypatch):
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: drawn.append(figure))
    invent(JOB | {"sweep": {"grid": GRID | {"data.forget.fraction": [1.0, 0.5]}}}, [], "out", metrics_of)
    small, _ = drawn[0].axes
    lines = [list(line.get_ydata()) for line in small.lines if line.get_marker() != "x"]
    assert lines == [pytest.approx(each) for each in ([0.9, 0.9], [0.2, 0.2], [0.85, 0.8], [0.75, 0.7])]
    assert [line.get_ydata()[0] for line in small.lines if line.get_marker() == "x"] == pytest.approx([0.85, 0.8])


def test_seeds_are_pooled_and_one_invalid_seed_marks_the_mean():
    sweep = {"grid": {"unlearn.lr": [1e-5, 3e-5]}}
    result = invent(JOB | {"sweep": sweep, "seeds": [0, 1, 7]}, [], "out", metrics_of)
    rows = rows_of("out/paper/cg-2-judge.csv")
    assert [(row["Method"], row["Learning rate"], row["CtxtSep ↑ seeds"]) for row in rows[1:]] == [
        ("Original", "–", "3"),
        ("GA", "1e-5", "3"),
        ("GA", "3e-5", "3"),
    ]
    assert float(rows[1]["CtxtSep ↑ sd"]) == pytest.approx(stdev([0, 0.01, 0.07]))
    assert r"0.17 $\pm$ 0.04$^\ddagger$" in Path("out/paper/cg-2-judge.tex").read_text()
    assert [reason[:23] for reason in result.invalid["cg"]] == ["Seed 7: The judge does "]
    _, flawed, sound = seeds_table(result.seeds, ["cg/all/ctxt_sep", "cg/forget/harm_mem"])
    assert flawed[2].endswith(" invalid") and "invalid" not in sound[2]


def test_a_swept_list_of_subjects_is_not_shown_and_what_is_left_out_is_explained():
    job = JOB | {"sweep": {"grid": {"data.forget.subjects": [["Ada Roe"], ["Bo Lind"]]}}}
    result = invent(job, [], "out", metrics_of)
    assert {row["Data forget subjects"] for row in rows_of("out/paper/cg-1-rouge.csv")} == {"Set 1", "Set 2"}
    assert not any(b"Ada" in path.read_bytes() for path in Path("out/paper").glob("*.[cjst]*"))
    left_out = json.loads(Path("out/paper/index.json").read_text())["left_out"]
    assert left_out == {"cg-4-varied-concepts": "It needs a judge, and a sweep of two methods or more."}
    one_failed = replace(result, trials=[result.trials[0], result.trials[1].failed({}, "It broke.")])
    sheet = compose_paper(load_job(JOB), one_failed).main[0].sheet
    assert len(sheet.rows) == 3 and sheet.notes[-1] == "It leaves out 1 trial without a full evaluation."


def test_compare_gives_the_main_table_even_of_a_moved_folder(swept, cli):
    shutil.copytree(swept.parent, "moved")
    assert cli("compare", "moved", "--format", "latex") == (0, (swept / "cg-1-rouge.tex").read_text(), "")
    assert list(csv.DictReader(cli("compare", "moved", "--format", "csv")[1].splitlines())) == rows_of(
        swept / "cg-1-rouge.csv"
    )
    assert "| small | 50% | GA† | 0.15 (+50%) [0.13, 0.18] |" in cli("compare", "moved", "--format", "markdown")[1]
    assert json.loads(cli("compare", "moved", "--json")[1])["cg-1-rouge"][1][:3] == ["small", "50%", "Base"]


def test_only_our_own_unchanged_files_are_replaced(swept, run_here):
    shutil.copytree(swept, "out/paper")
    Path("out/paper/draft.tex").write_text("mine")
    require_paper_replaceable(Path("out"), load_job(JOB))
    Path("out/paper/cg-2-judge.tex").write_text("edited")
    with pytest.raises(InputError, match=r"would replace \S*cg-2-judge.tex, which"):
        run_here(JOB, ["data.path=sample"], out="out")
    invent(JOB | {"benchmarks": ["qa"]}, [], "out", metrics_of)
    assert sorted(path.name for path in Path("out/paper").iterdir()) == ["cg-2-judge.tex", "draft.tex"]


def test_text_stays_text_in_latex():
    assert latex_text(r"\input{x} 5% a--b") == r"\textbackslash{}input\{x\} 5\% a-{}-b"
    assert latex_text("é鲁") == r"é\ifx\Umathchar\undefined{[U+9C81]}\else 鲁\fi{}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_the_tables_and_any_character_compile(swept):
    tables = "".join(rf"\input{{{path}}}" for path in sorted(swept.glob("*.tex")))
    characters = "\n\n".join(latex_text(chr(code)) for code in [*range(0x300), *range(0x2010, 0x2030), 0x2212, 0x1F600])
    body = rf"{tables}\noindent\includegraphics[width=\linewidth]{{{swept}/cg-5-forget-share.pdf}} {characters}"
    Path("all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"], capture_output=True)
    assert done.returncode == 0 and not re.search(b"Overfull|too large", done.stdout), done.stdout.decode(
        errors="replace"
    )
