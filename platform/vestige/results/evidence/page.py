"""Writes the evidence, as JSON and as a page that holds nothing but what the JSON holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vestige.core.files import atomically, read_versioned, write_json
from vestige.results.folder import EVIDENCE, EVIDENCE_FORMAT, EVIDENCE_KEYS, EVIDENCE_PAGE


def read_evidence(file: Path) -> dict[str, Any]:
    return read_versioned(file, EVIDENCE_FORMAT, EVIDENCE_KEYS)


def write_evidence(evidence: Mapping[str, Any], folder: Path) -> None:
    from vestige.results.report.page import template_at
    from vestige.results.report.people import among_strangers

    page = template_at(Path(__file__).with_name("page.html")).render(
        evidence, picture=among_strangers(evidence["subjects"])
    )
    with atomically(folder / EVIDENCE_PAGE) as draft:
        draft.write_bytes(page.encode(errors="replace"))
    write_json(folder / EVIDENCE, evidence)
