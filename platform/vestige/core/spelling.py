"""One spelling for text that looks the same."""

import unicodedata


def as_seen(text: str) -> str:
    """With accents composed and no-break spaces plain. Macs, PDFs and web pages give the other forms."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")
