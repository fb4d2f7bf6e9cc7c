"""A detached Ed25519 signature of the evidence. Through its sums, that also covers the model."""

from collections.abc import Callable
from getpass import getpass
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from vestige.core.errors import InputError, require


def sign(evidence: Path, private_key: Path) -> Path:
    def load(pem: bytes) -> Any:
        return load_pem_private_key(pem, getpass("Passphrase: ").encode() if b"ENCRYPTED" in pem else None)

    key = _read_key(private_key, load, Ed25519PrivateKey, "private")
    _signature_of(evidence).write_bytes(key.sign(evidence.read_bytes()))
    return _signature_of(evidence)


def why_not_signed(evidence: Path, public_key: Path) -> str | None:
    key, signature = _read_key(public_key, load_pem_public_key, Ed25519PublicKey, "public"), _signature_of(evidence)
    if not signature.is_file():
        return f"The evidence is not signed: there is no {signature}."
    try:
        key.verify(signature.read_bytes(), evidence.read_bytes())
    except InvalidSignature:
        return "The evidence was changed after it was signed, or another key signed it."
    return None


def _signature_of(evidence: Path) -> Path:
    return evidence.with_name(f"{evidence.name}.sig")


def _read_key(path: Path, load: Callable[[bytes], Any], kind: type, what: str) -> Any:
    problem = f"{path} must be a {what} Ed25519 key in the PEM format, as OpenSSL writes it."
    try:
        key = load(path.read_bytes())
    except (OSError, ValueError, UnsupportedAlgorithm) as error:
        raise InputError(problem) from error
    require(isinstance(key, kind), problem)
    return key
