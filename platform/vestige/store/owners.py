"""Who each stored row belongs to, under every id that a job gave them. A purge finds their data through it."""

import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vestige.core.digests import digest_each
from vestige.store.layout import Store
from vestige.store.parts import parts_in, read_part, write_table
from vestige.store.paths import StorePath
from vestige.store.terms import own_terms

_SCHEMA = pa.schema({"key": pa.string(), "subject": pa.string()}, metadata={"format": "1"})
Pair = tuple[str, str]
"""A digest, and a subject."""


class Owners:
    def __init__(self, store: Store) -> None:
        self._rows, self._probes = store.ledger / "rows", store.ledger / "probes"
        self._terms = store.ledger / "terms"

    def note_rows(self, data_digest: str, fingerprints: Iterable[Pair]) -> None:
        _write(self._rows / f"{data_digest}.parquet", fingerprints)

    def note_terms(self, data_digest: str, texts: Iterable[tuple[str, str]]) -> None:
        """`texts` are the rows', each with its subject. They are read only for new data."""
        _write(self._terms / f"{data_digest}.parquet", own_terms(texts))

    def terms_of(self, subjects: Collection[str]) -> set[str]:
        return {key for _, table in _read(self._terms) for key, _ in _pairs(_having(table, "subject", subjects))}

    def note_probes(self, keys: Collection[Pair]) -> None:
        """For answers that are reused, whose parts name only those who asked first."""
        if keys:
            _write(self._probes / f"{digest_each(sorted(keys))}.parquet", keys)

    def aliases(self, subjects: Collection[str]) -> set[str]:
        """Other ids under which at least half of someone's rows are, in other data, those of these subjects."""
        found: set[str] = set()
        for _, table in _read(self._rows):
            own = _having(table, "subject", subjects)["key"].to_pylist()
            # Two people in the same data can share a row without being one.
            twins = set(_pairs(_having(table, "key", own)))
            for _, other in _read(self._rows) if own else ():
                shared = Counter(pair[1] for pair in _pairs(_having(other, "key", own)) if pair not in twins)
                sizes = Counter(_having(other, "subject", shared)["subject"].to_pylist())
                found |= {subject for subject, count in shared.items() if 2 * count >= sizes[subject]}
        return found - set(subjects)

    def subjects(self) -> set[str]:
        return {subject for _, table in _read(self._rows) for subject in table["subject"].unique().to_pylist()}

    def probes_of(self, subjects: Collection[str]) -> set[Pair]:
        return {pair for _, table in _read(self._probes) for pair in _pairs(_having(table, "subject", subjects))}

    def forget(self, subjects: Collection[str]) -> None:
        for part, table in (*_read(self._rows), *_read(self._probes), *_read(self._terms)):
            kept = _having(table, "subject", set(table["subject"].unique().to_pylist()) - set(subjects))
            if len(kept) < len(table):
                # Under another name, so that the next job on that data notes it whole again.
                write_table(part.parent / f"{uuid.uuid4().hex}.parquet", kept)
                part.remove()


def _write(part: StorePath, pairs: Iterable[Pair]) -> None:
    if not part.exists():
        distinct = list(set(pairs))
        write_table(
            part, pa.table([[key for key, _ in distinct], [subject for _, subject in distinct]], schema=_SCHEMA)
        )


def _read(folder: StorePath) -> Iterator[tuple[StorePath, pa.Table]]:
    return ((part, table) for part in parts_in(folder) if (table := read_part(part)) is not None)


def _having(table: pa.Table, column: str, values: Iterable[str]) -> pa.Table:
    return table.filter(pc.is_in(table[column], pa.array(list(values), pa.string())))


def _pairs(table: pa.Table) -> Iterator[Pair]:
    return zip(table["key"].to_pylist(), table["subject"].to_pylist(), strict=True)
