"""The checks that precede every route: the Host header, the token, and the query's size."""

import hmac
from collections.abc import Collection, Mapping

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from howdah.core import limits


def create_problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)


class AccessControlMiddleware:
    """Checking `hosts` prevents DNS rebinding, by which a web page reaches a loopback server."""

    def __init__(
        self,
        app: ASGIApp,
        hosts: Collection[str] | None,
        token: str | None,
        public_paths: Collection[str],
    ) -> None:
        self._app, self._public_paths = app, public_paths
        self._hosts = {host.lower().encode() for host in hosts or ()}
        self._token = (token or "").encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._check_request(scope) if scope["type"] == "http" else None
        await (problem or self._app)(scope, receive, send)

    def _check_request(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").lower()
        if self._hosts and host not in self._hosts and host.rpartition(b":")[0] not in self._hosts:
            return create_problem(
                421, "This server does not accept that Host. Start it with --allow-host."
            )
        if self._token and scope["path"] not in self._public_paths:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                detail = "Send the token as: Authorization: Bearer TOKEN"
                return create_problem(401, detail, {"WWW-Authenticate": "Bearer"})
        if len(scope["query_string"]) > limits.MAX_HTTP_QUERY_BYTES:
            detail = (
                f"The query is over {limits.MAX_HTTP_QUERY_BYTES:,} bytes. Use POST /recommend."
            )
            return create_problem(414, detail)
        return None
