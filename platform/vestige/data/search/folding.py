"""One spelling for a text, however it was encoded."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

import regex
from anyascii import anyascii

from vestige.data.names import UNSPACED

_CODE_POINTS = re.compile(r"\\\\*u[0-9a-fA-F]{4}(?:\\+u[0-9a-fA-F]{4})*")
_BYTES = {
    "%": re.compile(r"%[\da-fA-F]{2}(?:%[\da-fA-F]{2})*"),
    "\\x": re.compile(r"(?:\\+x[\da-fA-F]{2})+"),
    "=": re.compile(r"=[C-E][\dA-F](?:=[89AB][\dA-F])+"),
}
_WINDOWS_PATH = re.compile(r':\\(?<=\b[A-Z]:\\)(?:\\*[^\\"\n]{1,60}+){1,12}')
_BROKEN_WORD = re.compile(r"(?<=[a-z])[-=]\n(?![A-Z\W\d])")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_AT = re.compile(r" ?[(\[]at[)\]] ?")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{M}]+")
_UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
_TRANSLITERATED = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{P}\p{Nd}ʼ−]")
_WORD = regex.compile(r"[\p{L}\p{M}\p{Cf}]+")


def unescaped(text: str) -> str:
    """Without the escapes of JSON, HTML, URLs and mail, at any depth of JSON within JSON."""
    for mark, escapes in _BYTES.items():
        if mark in text:
            text = escapes.sub(_bytes, text)
    if "\\" in text:
        if "\\u" in text:
            text = _CODE_POINTS.sub(_characters, text)
        # In C:\notes, it is no line break. The path gets both readings.
        text = " ;\n".join([text, *(path.replace("\\", "/") for path in _WINDOWS_PATH.findall(text))])
        text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\n").replace("\\", "")
    if "&" in text:
        text = html.unescape(html.unescape(text))
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "-\n" in text or "=\n" in text:
        text = _BROKEN_WORD.sub("", text)
    return _AT.sub("@", text) if "[at]" in text or "(at)" in text else text


def folded(text: str) -> str:
    """In ASCII with its case, where its script has one. A script without spaces gets one at either end."""
    return text if text.isascii() else _BEYOND_ASCII.sub(lambda run: _folded_run(run[0]), text)


def as_written(spelling: str, text: str) -> str:
    """A piece of the folded text, with its words as `text` has them."""
    spelling = " ".join(spelling.split())
    if text.isascii():
        return spelling
    words = {folded(word): word for word in _WORD.findall(text) if not word.isascii()}
    return unicodedata.normalize("NFC", re.sub("[A-Za-z]+", lambda word: words.get(word[0], word[0]), spelling))


def _characters(escapes: re.Match[str]) -> str:
    return bytes.fromhex(re.sub(r"\\+u", "", escapes[0])).decode("utf-16-be", errors="replace")


def _bytes(escapes: re.Match[str]) -> str:
    content = bytes.fromhex(re.sub(r"[%=\\x]", "", escapes[0]))
    try:
        return content.decode()
    except UnicodeError:
        return content.decode("latin-1")


@lru_cache(maxsize=2**16)
def _folded_run(run: str) -> str:
    if run[0] in "ÂÃÄÅÐÑâ":
        # UTF-8 that was once read as Windows-1252, as in RenÃ©e.
        with suppress(UnicodeError):
            run = b"".join(each.encode("latin-1" if each < "Ā" else "cp1252") for each in run).decode()
    letters = []
    for character in _INVISIBLE.sub("", unicodedata.normalize("NFKC", run.replace("´", "'"))):
        if _TRANSLITERATED.match(character):
            # The soft sign becomes an apostrophe, which no one writes in a name.
            letters.append("" if character in "ьЬъЪ" else anyascii(character))
        else:
            letters.append(character if character.isalnum() or character.isascii() else " ")
    return str(_UNSPACED_RUN.sub(r" \g<0> ", "".join(letters)))
