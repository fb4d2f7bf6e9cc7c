"""One spelling for text that looks the same."""

import re
import unicodedata
from collections.abc import Iterable


def as_seen(text: str) -> str:
    """With accents composed and no-break spaces plain. Macs, PDFs and web pages give the other forms."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def roughly(name: str) -> str:
    """The same for ids that a person or a spreadsheet may have meant as one: P07 and p 07, or 7, 7.0 and 007."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    plain = re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)[.,]0+$", "", plain)
    return "".join(filter(str.isalnum, plain)) or name


def look_alikes(chosen: Iterable[str], others: Iterable[str]) -> list[tuple[str, str]]:
    by_look = {roughly(name): name for name in sorted(chosen)}
    return sorted((by_look[look], other) for other in others if (look := roughly(other)) in by_look) if by_look else []
