"""A row to train on, beside another version of itself."""

from dataclasses import dataclass

from vestige.data.rows import Row


@dataclass(frozen=True, slots=True, kw_only=True)
class Twinned(Row):
    """A loss reads the other version as `batch.twin`. A chat and its twin have the same turns."""

    twin: Row

    @classmethod
    def of(cls, row: Row, twin: Row) -> "Twinned":
        return cls(**row.cells(), twin=twin)


def twin_of(row: Row) -> Row:
    """A plain row is its own twin."""
    return row.twin if isinstance(row, Twinned) else row
