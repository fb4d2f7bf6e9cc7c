"""Removes given subjects' text from the store and its local MLflow. Checkpoints are named, and left to the user."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from vestige.core.files import read_versioned
from vestige.data.built import FORMAT, RECORD
from vestige.inference.episodes import OTHER_SUBJECTS
from vestige.inference.rollouts import parts_in, read_part, write_table
from vestige.results.report.answers import without_answers
from vestige.results.report.page import REPORT
from vestige.results.traces import SUBJECTS_TAG
from vestige.results.tracking import SAMPLES
from vestige.store.layout import Store, tracking_uri
from vestige.store.places import Place
from vestige.workflows.upkeep.inventory import checkpoints, folders


class Purge:
    def __init__(self, store: Store, subjects: Collection[str]) -> None:
        self._store, self._subjects = store, set(subjects)
        self.removed: Counter[str] = Counter()
        self.met: set[str] = set()

    def run(self) -> None:
        store = self._store
        # Unfinished work holds prompts, and says nothing of whose they are.
        store.scratch.remove()
        for folder in folders(store.rollouts):
            self._drop_drafts(folder)
            for part in parts_in(folder):
                self._filter_part(part, "stored answers")
        for folder in folders(store.environments):
            record = folder / RECORD
            if not record.exists() or self._holds(read_versioned(record, FORMAT)["subjects"]):
                folder.remove()
                self.removed["environments"] += 1
        for folder in folders(store.trials):
            # A sweep would reuse what was left as if it were whole.
            if sum(self._filter_part(part, "samples") for part in parts_in(folder / "samples")) or self._drop_drafts(
                folder
            ):
                folder.remove()
        for area in dict.fromkeys([store.runs, Place.of(store.runs.path), Place.of(store.tracking / "artifacts")]):
            self._filter_results(area)
        if (store.tracking / "mlflow.db").exists():
            self._delete_traces()
        # This machine's copies of what lies on S3.
        for area in (store.trials, store.environments) if store.root.is_remote else ():
            Place.of(area.path).remove()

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
        return self._holds([row.get("subject", ""), *(json.loads(others) if isinstance(others, str) else others)])

    def _filter_part(self, part: Place, what: str) -> int:
        table = read_part(part)
        if table is None:
            part.remove()
            return 1
        owners = table.select([name for name in ("subject", "subjects", OTHER_SUBJECTS) if name in table.column_names])
        kept = table.filter(pa.array([not self._is_doomed(row) for row in owners.to_pylist()], pa.bool_()))
        if dropped := len(table) - len(kept):
            write_table(part, kept)
            self.removed[what] += dropped
        return dropped

    def _filter_results(self, area: Place) -> None:
        self._drop_drafts(area)
        for file in (entry.place for entry in area.files()):
            if file.name.endswith(".parquet"):
                self._filter_part(file, "samples")
            elif file.name in (REPORT, SAMPLES):
                before = file.read().decode()
                after = without_answers(before, self._is_doomed) if file.name == REPORT else self._filter_table(before)
                if after != before:
                    file.write(after.encode())
                    self.removed["reports and tables rewritten"] += 1

    def _filter_table(self, text: str) -> str:
        table = json.loads(text)
        kept = [row for row in table["data"] if not self._is_doomed(dict(zip(table["columns"], row, strict=True)))]
        return text if len(kept) == len(table["data"]) else json.dumps(table | {"data": kept})

    def _drop_drafts(self, area: Place) -> bool:
        """What a killed job left half written."""
        drafts = [entry.place for entry in area.files() if ".draft" in entry.place.location.removeprefix(area.location)]
        for draft in drafts:
            draft.remove()
        return bool(drafts)

    def _delete_traces(self) -> None:
        from mlflow import MlflowClient

        client = MlflowClient(tracking_uri(self._store.tracking))
        with closing(sqlite3.connect(self._store.tracking / "mlflow.db")) as database:
            tagged = database.execute(
                "SELECT experiment_id, request_id, value FROM trace_tags JOIN trace_info USING (request_id) "
                "WHERE key = ?",
                (SUBJECTS_TAG,),
            ).fetchall()
            for experiment, trace, subjects in tagged:
                if self._holds(json.loads(subjects)):
                    self.removed["traces"] += client.delete_traces(str(experiment), trace_ids=[trace])
                    (Place.of(self._store.tracking) / "artifacts" / "traces" / trace).remove()
            # SQLite keeps deleted rows in its free pages.
            database.execute("VACUUM")
