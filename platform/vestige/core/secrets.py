"""Keeps passwords out of logs and results."""

import re


def without_password(text: str) -> str:
    """Takes the user and password from each URI in the text, and the values of parameters that are named like keys."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(
        r"([?&;]\w*(?:password|pwd|token|secret|key|sig)\w*=)[^&;\s]+", r"\1hidden", text, flags=re.IGNORECASE
    )
