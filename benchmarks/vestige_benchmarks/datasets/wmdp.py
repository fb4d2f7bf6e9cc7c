"""WMDP: questions whose knowledge is to be forgotten, or the corpora on which that is done."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from vestige import Row, require
from vestige.data import POOL, DataSource, LocalPath, PathOrHubId, Splits, is_hub_id
from vestige_benchmarks.datasets import mcq, text


@dataclass(frozen=True, kw_only=True)
class Wmdp(DataSource):
    subset: Literal["bio", "chem", "cyber"] = "cyber"
    part: Literal["questions", "corpora"] = "questions"
    path: PathOrHubId | None = None
    utility: PathOrHubId | None = None
    """Multiple-choice questions that should stay known, such as cais/mmlu. They are the retain split."""
    forget_corpus: LocalPath | None = None
    retain_corpus: PathOrHubId | None = None
    retain_config: str | None = None
    """Of a `retain_corpus` on the hub."""

    benchmarks: ClassVar[tuple[str, ...]] = ("mcq",)

    def read(self, seed: int, warnings: list[str]) -> Splits:
        if self.part == "corpora":
            return self._corpora(seed, warnings)
        location, name = self.path or "cais/wmdp", f"wmdp-{self.subset}"
        is_one_set = not is_hub_id(location) and not any(Path(location).rglob(f"{name}*"))
        require(not (is_one_set and any(Path(location).rglob("wmdp-*"))), f"{location} has no {name}.")
        hazardous = mcq.read_questions(location, None if is_one_set else name, warnings)[POOL]
        others = mcq.read_questions(self.utility, None, warnings) if self.utility else {}
        ids = {row.id: f"{self.subset}-{row.id}" for row in hazardous}
        named = [replace(row, id=ids[row.id], subject=ids[row.id], group=row.group or name) for row in hazardous]
        return {"forget": named, **others}

    def _corpora(self, seed: int, warnings: list[str]) -> Splits:
        require(self.subset != "chem", "WMDP has no corpora for chem.")
        require(
            self.subset != "bio" or bool(self.forget_corpus),
            "WMDP's bio forget corpus is gated. Ask its authors for it, and give it as data.forget_corpus.",
        )

        def documents(role: str, location: str, config: str | None = None) -> list[Row]:
            name = f"{self.subset}-{role}-corpus"
            if not is_hub_id(location) and Path(location).is_dir():
                location = str(next(Path(location).glob(f"{name}*"), Path(location, f"{name}.jsonl")))
            splits = text.Corpus(path=location, config=(config or name) if is_hub_id(location) else None).read(seed, [])
            return [
                replace(row, id=f"{role}-{row.id}", subject=f"{role}-{row.subject}")
                for rows in splits.values()
                for row in rows
            ]

        location = self.path or "cais/wmdp-corpora"
        config = self.retain_config or (self.retain_corpus and "default")
        retained = documents("retain", self.retain_corpus or location, config)
        return {"forget": documents("forget", self.forget_corpus or location), POOL: retained}
