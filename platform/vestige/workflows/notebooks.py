"""What `vestige.run` does for a notebook: it takes tables as data, and its result shows as a table."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, first_line
from vestige.results import views
from vestige.results.headlines import computed_keys
from vestige.results.schema import RunResult
from vestige.results.summary import as_json, from_json


@contextmanager
def tables_as_files(*given: Any) -> Iterator[list[Any]]:
    """A DataFrame, or a data set of the `datasets` library, is a Parquet file for as long as the run lasts."""
    with tempfile.TemporaryDirectory() as folder:

        def saved(value: Any, key: str = "") -> Any:
            if isinstance(value, Mapping):
                return {name: saved(item, str(name)) for name, item in value.items()}
            if not hasattr(value, "to_parquet"):
                return value
            path = Path(folder, f"table-{len(list(Path(folder).iterdir()))}.parquet")
            try:
                value.to_parquet(path)
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"The table in {key} must have one type in each column: {first_line(error)}"
                ) from error
            return {"path": str(path)} if key.rpartition(".")[2] == "data" else str(path)

        yield [saved(each) for each in given]


def for_display(result: RunResult) -> dict[str, Any]:
    """Elsewhere it stays a plain dict, which is all that some libraries take."""
    is_notebook = "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None
    return _Shown(as_json(result)) if is_notebook else dict(as_json(result))


class _Shown(dict[str, Any]):
    def _repr_html_(self) -> str:
        result = from_json(RunResult, self)
        keys = computed_keys(result)
        if result.seeds:
            tables = [views.seeds_table(result.seeds, keys)]
        elif result.sweep:
            tables = [views.trials_table(result)]
        else:
            tables = [views.metrics_table(result, [key for key in keys if not key.startswith("audit/")])]
        verdict = ""
        if audit := result.audit:
            verdict = f"<p><b>{audit.verdict}</b>: {escape(' '.join(audit.reasons))}</p>"
            tables = [views.channels_table(audit), *tables]
        return verdict + "".join(_as_html(rows) for rows in tables if rows[1:])


def _as_html(rows: list[list[str]]) -> str:
    def line(row: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
