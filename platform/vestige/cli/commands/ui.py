"""`vestige ui`"""

import secrets
import socket
from argparse import Namespace
from contextlib import suppress

from vestige.core.console import say
from vestige.core.errors import InputError, require
from vestige.results.viewer import serve
from vestige.store.layout import Store


def main(arguments: Namespace) -> None:
    store = Store.open(arguments.store)
    try:
        listener = socket.create_server(("127.0.0.1", arguments.port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {arguments.port} ({error}). Choose another with --port.") from error
    with listener, suppress(KeyboardInterrupt):
        require(
            store.tracking.exists(), f"The store {store.root} has no runs yet. Run a job, or name a store with --store."
        )
        token = secrets.token_hex(24)
        say(f"Serving MLflow for {store.root} until Ctrl-C. This link has the token that lets you in:")
        say(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
        serve(store.tracking, listener, token)
