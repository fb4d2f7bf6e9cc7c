"""The MLflow UI behind a token, since every user of the machine can reach a port on loopback."""

import os
import secrets
import socket
from pathlib import Path
from typing import Any

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from vestige.store.layout import tracking_uri


def serve(tracking: Path, listener: socket.socket, token: str) -> None:
    # These are how `mlflow server` hands its flags to the application.
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = os.environ["_MLFLOW_SERVER_REGISTRY_STORE"] = tracking_uri(tracking)
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = (tracking / "artifacts").as_uri()
    # The job runners take over a gigabyte, and the UI does not need them.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    from mlflow.server.fastapi_app import app

    # A browser shares cookies among a host's ports.
    gate = _Gate(app, token, cookie=f"vestige-{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(gate, log_level="warning", timeout_graceful_shutdown=3)).run([listener])


class _Gate:
    def __init__(self, app: Any, token: str, cookie: str) -> None:
        self._app, self._token, self._cookie = app, token, cookie

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        refusal = None if scope["type"] == "lifespan" else self._stop(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _stop(self, request: HTTPConnection) -> Response | None:
        if self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("/")
            welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.url.path == "/health" or any(map(self._is_token, [bearer, request.cookies.get(self._cookie, "")])):
            return None
        return PlainTextResponse("Open the link that `vestige ui` printed, which has the token.", 401)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())
