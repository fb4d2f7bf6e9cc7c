"""Keyed digests that stand for ids. Without the store's key, trying names does not lead back from one."""

import hmac
import secrets

from vestige.store.layout import Store
from vestige.store.locks import locked


class Pseudonyms:
    def __init__(self, store: Store) -> None:
        file = store.ledger / "pseudonyms.key"
        with locked(store.ledger / "pseudonyms.lock"):
            if not file.exists():
                file.write(secrets.token_hex(32).encode(), private=True)
        self._key = file.read()

    def of(self, id_: str, kind: str = "subject") -> str:
        return f"{kind}-{hmac.digest(self._key, id_.encode(), 'sha256').hex()[:10]}"
