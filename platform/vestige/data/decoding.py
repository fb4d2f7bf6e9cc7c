"""Bytes to text, as editors and spreadsheets save them."""

import codecs
from pathlib import Path

import regex

from vestige.core.errors import InputError, require
from vestige.data.unpacking import read_bytes

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends."""
    content = read_bytes(path)
    try:
        text = content.decode(next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig"))
    except UnicodeDecodeError as error:
        text = _decode_windows_1252(content, path, error)
    require("\0" not in text, f"{path} is not a text file, or is UTF-16 with no byte-order mark. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode_windows_1252(content: bytes, path: Path, cause: UnicodeDecodeError) -> str:
    text = content.decode("cp1252", errors="replace")
    # Any bytes read as Windows-1252. Damaged UTF-8, and other scripts' code pages, would come out as nonsense.
    holds_utf8 = not content.decode("utf-8", errors="ignore").isascii()
    if holds_utf8 or regex.search(r"\ufffd|[\x80-\xff]{4}", text):
        line = content.count(b"\n", 0, cause.start) + 1
        raise InputError(f"{path}, line {line}: neither UTF-8 nor Windows-1252. Save it as UTF-8.") from cause
    return text
