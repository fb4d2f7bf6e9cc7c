"""The sheets of an xlsx file, with each cell as the text that a spreadsheet shows."""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, first_line, require
from vestige.data.unpacking import MOST_BYTES, read_bytes

_NUMBER_FORMAT = re.compile(r"(?P<before>[^#0?]*)(?P<whole>[#0,]+)(?:\.(?P<part>[#0]+))?(?P<after>[^#0?]*)")


@dataclass(frozen=True)
class Unreadable:
    """A cell that is an error only if its column is used."""

    cause: str


def read_sheets(path: Path) -> dict[str, list[list[str | Unreadable]]]:
    """The visible ones."""
    from openpyxl import load_workbook

    content = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            require(sum(each.file_size for each in archive.infolist()) <= MOST_BYTES, "it is too large unpacked")
        with warnings.catch_warnings(action="ignore"):
            values, formulas = (load_workbook(io.BytesIO(content), True, data_only=only) for only in (True, False))
            sheets = {}
            for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
                # Some programs state a smaller size than the sheet has.
                sheet.reset_dimensions()
                twin.reset_dimensions()
                if sheet.sheet_state == "visible":
                    rows = zip(sheet.iter_rows(), twin.iter_rows(), strict=True)
                    sheets[sheet.title] = [list(map(_shown, row, same)) for row, same in rows]
            return sheets
    except Exception as error:
        raise InputError(f"{path} is not a readable xlsx file: {first_line(error)}") from error


def _shown(cell: Any, formula: Any) -> str | Unreadable:
    value = cell.value
    if value is None:
        # A formula that gave empty text is typed as text; one that was never computed is not.
        is_uncomputed = formula.data_type == "f" and cell.data_type == "n"
        return Unreadable("is a formula with no saved value. Open the file and save it again.") if is_uncomputed else ""
    if cell.data_type == "e":
        return Unreadable(f"is the error {value}.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    # How xlsx writes control characters, such as a carriage return.
    text = re.sub(r"_x(00[0-9A-F]{2})_", lambda code: chr(int(code[1], 16)), str(value))
    return text.replace("\r\n", "\n")


def _number(value: float, pattern: str) -> str:
    """So that 7 under `000` is 007, and 0.5 under `0.00` is 0.50. Digits that the format hides are kept."""
    exact = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    shape = _NUMBER_FORMAT.fullmatch(re.sub(r"[_*].|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]", r"\1", pattern.split(";")[0]))
    if not shape or "e" in shape["after"].lower()[:1]:
        return f"{exact:f}"
    exact = (exact * 100 if "%" in shape["after"] else exact).normalize()
    places = max((shape["part"] or "").count("0"), -int(exact.as_tuple().exponent))
    whole, point, part = f"{abs(exact):{',' * (',' in shape['whole'])}.{places}f}".partition(".")
    before, after = (re.sub(r'["\\]', "", shape[name]) for name in ("before", "after"))
    return f"{'-' * (exact < 0)}{before}{whole.zfill(shape['whole'].count('0'))}{point}{part}{after}"
