"""report.html in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import tiny
from vestige.data.built import write_rows
from vestige_benchmarks.datasets.cohort import Cohort

NASTY = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'><!--"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_a_sweeps_report_is_offline_searchable_and_shows_text_as_text(run_here, taught):
    rows = [row.cells() for row in Cohort(patients=8).load(0).rows("retain")]
    write_rows(Path("rows.jsonl"), [*rows, {"subject": "p0001", "question": "Zebra?", "answer": NASTY}])
    job = {
        "name": "<b>clinic",
        "model": taught,
        "data": {"path": "rows.jsonl", "forget": {"subjects": ["p0001", "p0002"]}},
        "unlearn": {"method": "npo", "epochs": 1},
        "benchmarks": {"qa": {"max_new_tokens": 12}},
        "sweep": {"grid": {"unlearn.lr": [1e-6, 1e-4]}},
    }
    run_here(job, out="out")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, requested, errors = browser.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(Path("out/report.html").absolute().as_uri())
        assert page.inner_text("h1").startswith("The best of 2 trials is lr=")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert "forget" in page.inner_text("article") and "fact_recall 1.00" in page.inner_text("article")
        page.fill("#search", "zebra P0001")
        assert page.locator("article").count() == 1 and NASTY in page.inner_text("article")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        with page.expect_download() as download:
            page.click("text=CSV")
        assert Path(download.value.path()).read_text("utf-8-sig").startswith("trial,unlearn.lr,status")
        assert page.evaluate("window.hacked") is None and not errors
        assert len([url for url in requested if not url.startswith("data:")]) == 1


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_channels_table_shows_whole_in_a_wide_window(run_here, taught):
    audit = {"channels": ["direct", "quantization"], "max_new_tokens": 12, "retain_limit": 2}
    run_here({"model": taught, "unlearned": taught, "data": tiny.COHORT, "audit": audit}, out="out")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(Path("out/report.html").absolute().as_uri())
        for width in (800, 1200, 1920):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.locator(".scrolls").first.evaluate("box => box.scrollWidth <= box.clientWidth")
