"""Bytes to text, as editors and spreadsheets save them."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path

from vestige.core.console import warn
from vestige.core.errors import InputError, require
from vestige.data.unpacking import read_blocks, read_bytes

_reading: ContextVar[tuple[str | None, Callable[[str], None]]] = ContextVar("reading", default=(None, warn))


@contextmanager
def decoding(encoding: str | None, doubts: list[str]) -> Iterator[None]:
    """For all files of one data set, whichever reader opens them."""
    token = _reading.set((encoding, doubts.append))
    try:
        yield
    finally:
        _reading.reset(token)


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends."""
    return _decoded(read_bytes(path), path)


def read_pieces(path: Path) -> Iterator[str]:
    """The same text, some megabytes at a time. The encoding of a file of several pieces is never guessed."""
    from bs4.dammit import EncodingDetector

    blocks = read_blocks(path)
    first = list(islice(blocks, 2))
    if len(first) < 2:
        yield _decoded(b"".join(first), path)
        return
    encoding = _reading.get()[0] or EncodingDetector.strip_byte_order_mark(first[0])[1] or "utf-8"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    try:
        for block in chain(first, blocks, [b""]):
            yield decoder.decode(block, final=not block)
    except UnicodeError as error:
        raise InputError(f"{path} is not in {encoding}. Save it as UTF-8, or set data.encoding.") from error


def _decoded(content: bytes, path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    encoding, note = _reading.get()
    if encoding:
        try:
            text = content.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(f"{path} is not in {encoding}, as data.encoding says: {error}.") from error
    else:
        # It goes by a byte-order mark, and else takes the first of these that fits.
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
        text, guess = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
        if not guess.startswith("utf") or decoded.contains_replacement_characters:
            note(
                f"{path} is not valid Unicode, and is read as {guess}, which is a guess. "
                "A name with wrong letters is not found. Save it as UTF-8, or name its encoding in data.encoding."
            )
    require(
        "\0" not in text,
        f"{path} is not a text file, or is UTF-16 with no byte-order mark. Save it as UTF-8, or set data.encoding.",
    )
    return text.replace("\r\n", "\n").replace("\r", "\n")
