"""Removes given subjects' text from the store and its local MLflow. Checkpoints are named, and left to the user."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from vestige.core.console import warn
from vestige.evaluation.setup import read_environment
from vestige.inference.episodes import OTHER_SUBJECTS
from vestige.inference.rollouts import parts_in, read_part, write_table
from vestige.results.folder import REPORT
from vestige.results.paper.files import remove_quotes
from vestige.results.report.answers import without_answers
from vestige.results.summary import NAME, finished_summary
from vestige.results.tracking.runs import SAMPLES
from vestige.results.tracking.traces import SUBJECTS_TAG
from vestige.store.layout import Store, tracking_uri
from vestige.store.owners import Owners
from vestige.store.paths import StorePath
from vestige.store.terms import terms_in
from vestige.workflows.upkeep.inventory import DRAFTS, checkpoints, is_linked, ours, remove, require_no_job

_SEARCHED = ("key", "subject", "subjects", OTHER_SUBJECTS, "record", "prediction", "transcript", "trajectory")


class Purge:
    def __init__(self, store: Store, subjects: Collection[str]) -> None:
        self._store, self._subjects = store, set(subjects)
        self._probes: set[str] = set()
        self._terms: set[str] = set()
        self.removed: Counter[str] = Counter()
        self.met: set[str] = set()
        self.aliases: set[str] = set()

    def run(self) -> None:
        store = self._store
        require_no_job(store, "a purge")
        owners = Owners(store)
        self.aliases = owners.aliases(self._subjects)
        self._subjects |= self.aliases
        self._terms = owners.terms_of(self._subjects)
        for key, subject in owners.probes_of(self._subjects):
            self._probes.add(key)
            self.met.add(subject)
        # Unfinished work holds prompts, and says nothing of whose they are.
        for folder in ours(store, "scratch"):
            folder.remove()
        for folder in ours(store, "rollouts"):
            self._drop_drafts(folder)
            for part in parts_in(folder):
                self._filter_part(part, "stored answers")
        for folder in ours(store, "environments"):
            manifest = read_environment(folder)
            if manifest is None or self._holds(manifest["subjects"]):
                remove(store, folder)
                self.removed["environments"] += 1
        for folder in ours(store, "trials"):
            # A sweep would reuse what was left as if it were whole.
            if self._filter_results(folder):
                remove(store, folder)
        for run in ours(store, "runs"):
            self._filter_run(run)
        if not is_linked(store, StorePath.of(store.tracking)):
            self._filter_tracking()
        if store.root.is_remote:
            self._filter_copies()
        # Last, so that a purge that was interrupted finds the same rows again.
        if not is_linked(store, store.ledger):
            owners.forget(self._subjects)

    def trained_checkpoints(self) -> list[dict[str, Any]]:
        """Those trained on the subjects, to learn or to unlearn them, and those that descend from one that was."""
        found = []
        for folder, manifest in checkpoints(self._store):
            if seen := sorted(self._subjects & {*manifest["trained_on"], *manifest["inherited"]}):
                self.met.update(seen)
                unlearned = sorted(self._subjects.intersection(manifest["removed"]["subjects"]))
                is_attack = manifest["step"].startswith("relearn")
                found.append(
                    {
                        "path": str(folder),
                        "step": manifest["step"],
                        "subjects": seen,
                        "unlearned": [] if is_attack else unlearned,
                    }
                )
        return found

    def _holds(self, subjects: Collection[str]) -> bool:
        found = self._subjects.intersection(subjects)
        self.met |= found
        return bool(found)

    def _is_doomed(self, row: Mapping[str, Any]) -> bool:
        others = row.get("subjects") or row.get(OTHER_SUBJECTS) or []
        owners = [row.get("subject", ""), *(json.loads(others) if isinstance(others, str) else others)]
        is_theirs = self._holds(owners) or ("subjects" in row and row["key"] in self._probes)
        # Asked about someone else, a model can recite their rows.
        return is_theirs or (bool(self._terms) and not self._terms.isdisjoint(terms_in("\n".join(_texts(row)))))

    def _filter_part(self, part: StorePath, what: str, private: bool = False) -> int:
        table = read_part(part)
        if table is None:
            part.remove()
            return 1
        owners = table.select([name for name in _SEARCHED if name in table.column_names])
        kept = table.filter(pa.array([not self._is_doomed(row) for row in owners.to_pylist()], pa.bool_()))
        if dropped := len(table) - len(kept):
            write_table(part, kept, private)
            self.removed[what] += dropped
        return dropped

    def _filter_run(self, run: StorePath) -> None:
        for folder in (run, *_folders(run / "trials")):
            self._filter_results(folder)
        for seed in _folders(run / "seeds"):
            self._filter_run(seed)

    def _filter_results(self, folder: StorePath) -> bool:
        """Whether it held any of their samples, or drafts."""
        samples = folder / "samples"
        parts = [] if samples.path.is_symlink() else parts_in(samples)
        dropped = sum(self._filter_part(part, "samples", private=True) for part in parts)
        for file in (entry.place for entry in folder.entries() if not (entry.is_folder or entry.is_link)):
            if file.name in (REPORT, SAMPLES):
                self._rewrite(file)
        if quotes := remove_quotes(folder, self._holds):
            self.removed["quoted answers"] += quotes
        return self._drop_drafts(folder) or bool(dropped)

    def _rewrite(self, file: StorePath) -> None:
        try:
            before = file.read().decode()
            after = without_answers(before, self._is_doomed) if file.name == REPORT else self._filter_table(before)
        except (ValueError, KeyError, TypeError):
            warn(f"{file} is damaged, or not as Vestige wrote it, and is left. Remove it if it holds their data.")
            return
        if after != before:
            file.write(after.encode(), private=True)
            self.removed["reports and tables rewritten"] += 1

    def _filter_tracking(self) -> None:
        artifacts = StorePath.of(self._store.tracking / "artifacts")
        for run in [] if artifacts.path.is_symlink() else _folders(artifacts):
            # The same MLflow may hold a user's own runs.
            if run / "artifacts" in _folders(run) and finished_summary(run / "artifacts" / NAME):
                self._filter_results(run / "artifacts")
        database = self._store.tracking / "mlflow.db"
        if database.is_file() and not database.is_symlink():
            self._delete_traces()

    def _filter_copies(self) -> None:
        """What this machine has of a store on S3, also of runs that were never uploaded."""
        for area in (self._store.trials, self._store.environments):
            StorePath.of(area.path).remove()
        for run in _folders(StorePath.of(self._store.runs.path)):
            self._filter_run(run)

    def _filter_table(self, text: str) -> str:
        table = json.loads(text)
        kept = [row for row in table["data"] if not self._is_doomed(dict(zip(table["columns"], row, strict=True)))]
        return text if len(kept) == len(table["data"]) else json.dumps(table | {"data": kept})

    def _drop_drafts(self, folder: StorePath) -> bool:
        """What a killed job left half written."""
        files = (entry.place for entry in folder.files())
        drafts = [file for file in files if re.fullmatch(DRAFTS, file.location.removeprefix(f"{folder}/"))]
        for draft in drafts:
            draft.remove()
        return bool(drafts)

    def _delete_traces(self) -> None:
        from mlflow import MlflowClient

        tracking, doomed = self._store.tracking, []
        # Through SQL, since MLflow's own search reads every span, and opening a client may migrate a user's database.
        with closing(sqlite3.connect(tracking / "mlflow.db")) as database:
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'trace_tags'").fetchone():
                tagged = database.execute(
                    "SELECT experiment_id, request_id, value FROM trace_tags JOIN trace_info USING (request_id) "
                    "WHERE key = ? AND request_id IN (SELECT request_id FROM trace_tags WHERE key = 'benchmark')",
                    (SUBJECTS_TAG,),
                ).fetchall()
                doomed = [
                    (experiment, trace) for experiment, trace, subjects in tagged if self._holds(json.loads(subjects))
                ]
            client = MlflowClient(tracking_uri(tracking)) if doomed else None
            for experiment, trace in doomed:
                assert client
                self.removed["traces"] += client.delete_traces(str(experiment), trace_ids=[trace])
                if not is_linked(self._store, spans := StorePath.of(tracking / "artifacts" / "traces" / trace)):
                    spans.remove()
            if doomed:
                # SQLite keeps deleted rows in its free pages.
                database.execute("VACUUM")


def _texts(value: Any) -> Iterator[str]:
    """Also inside a cell that holds JSON, whose escapes would hide a name."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _folders(place: StorePath) -> list[StorePath]:
    return [] if place.path.is_symlink() else [entry.place for entry in place.entries() if entry.is_folder]
