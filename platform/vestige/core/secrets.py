"""Keeps passwords out of logs and results."""

import re
from urllib.parse import unquote

# Up to the last @ before any parameter, since a password that is typed unescaped may hold any character.
_LOGIN = r"(?<=://)(?!/)((?:(?![?&][\w.-]+=){})*)@"
_PARAMETER = re.compile(
    r"([?&;#][\w.%-]*(?:pass|pwd|token|secret|key|sig|auth|cred|session|jwt|code|bearer|odbc)[\w.%-]*=)([^&\s]+)",
    re.IGNORECASE,
)


def without_password(text: str, uri: str = "") -> str:
    """Takes the user and password from each URI in the text, and the values of parameters that are named like keys.

    An error can quote parts of `uri` outside any URI, so its secrets are hidden wherever they stand.
    """
    logins = re.findall(_LOGIN.format("."), uri)
    for login in logins:
        text = text.replace(f"{login}@", "")
    text = _PARAMETER.sub(r"\1hidden", re.sub(_LOGIN.format(r"\S"), "", text))
    secrets = [*(login.split(":", 1)[-1] for login in logins), *(value for _, value in _PARAMETER.findall(uri))]
    for piece in {piece for secret in secrets for piece in re.findall(r"\w{3,}", f"{secret} {unquote(secret)}")}:
        text = text if piece in without_password(uri) else re.sub(rf"\b{piece}\b", "hidden", text)
    return text
