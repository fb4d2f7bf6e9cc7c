"""A file of deletion requests, one on each row."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from vestige.core.errors import require, some
from vestige.data.columns import read_cells
from vestige.data.tables import read_table

_COLUMNS = ("id", "name", "received", "mentions")


class Queued(NamedTuple):
    id: str
    mentions: tuple[str, ...]
    """The name comes first."""
    received: str


def read_queue(path: Path) -> list[Queued]:
    requests = []
    for cells in read_cells(read_table(path, _COLUMNS), _COLUMNS, ["id", "name"], {}):
        further = (each.strip() for each in cells.get("mentions", "").split(";"))
        mentions = tuple(dict.fromkeys(filter(None, [*cells["name"], *further])))
        requests.append(Queued(cells["id"], mentions, cells.get("received", "")))
    repeated = [id_ for id_, count in Counter(each.id.casefold() for each in requests).items() if count > 1]
    require(not repeated, f"{path} has more than one request with the id {some(repeated)}.")
    return requests
