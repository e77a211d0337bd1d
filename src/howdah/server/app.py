"""The ASGI application. Each route parses its request, runs one query, and replies."""

from collections.abc import Collection
from importlib import resources
from mimetypes import guess_type
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from howdah.core import limits
from howdah.core.errors import HowdahError, UnknownIdError, UsageError
from howdah.server.access_control import AccessControlMiddleware, create_problem
from howdah.server.handler import LazyListings
from howdah.server.openapi import build_document, list_parameters
from howdah.server.routes import ROUTES, RouteSpec, ServerState
from howdah.server.scheduler import TimeSliceScheduler

_PAGE_FILES = {
    "/": "index.html",
    **{f"/{name}": name for name in ("app.js", "style.css", "icon.svg")},
}
_PUBLIC_PATHS = {*_PAGE_FILES, "/health", "/openapi.json"}  # these reveal nothing of the log
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON_HEADERS = Headers(_HEADERS | {"Content-Type": "application/json"}).raw
_PAGE_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_MAX_ERRORS_REPORTED = 5
_encode_json = msgspec.json.Encoder().encode


def create_app(state: ServerState, hosts: Collection[str] | None, token: str | None) -> ASGIApp:
    routes, scheduler = [], TimeSliceScheduler()
    for spec in ROUTES:
        endpoint = (
            _GetEndpoint(spec, state)
            if spec.method == "GET"
            else _PostEndpoint(spec, state, scheduler)
        )
        routes.append(Route(spec.path, endpoint, methods=[spec.method]))
    routes.append(Route("/openapi.json", _JsonResponse(build_document()), methods=["GET"]))
    for path, name in _PAGE_FILES.items():
        content = resources.files(__package__).joinpath("page", name).read_bytes()
        headers = _HEADERS | {"Content-Security-Policy": _PAGE_POLICY}
        routes.append(
            Route(path, Response(content, 200, headers, guess_type(name)[0]), methods=["GET"])
        )
    router = Router(routes, redirect_slashes=False)

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = router  # makes the router raise 404 and 405, not send plain text
        try:
            await router(scope, receive, send)
        except (HTTPException, HowdahError, ValidationError) as error:
            await _convert_error(error)(scope, receive, send)

    return AccessControlMiddleware(route_request, hosts, token, _PUBLIC_PATHS)


class _PostEndpoint:
    """A body can ask for seconds of work, so it is answered in time slices."""

    def __init__(self, spec: RouteSpec, state: ServerState, scheduler: TimeSliceScheduler) -> None:
        self._spec, self._state, self._scheduler = spec, state, scheduler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spec, body = self._spec, await _read_body(Request(scope, receive))
        run_function = run_in_threadpool if spec.is_threaded else self._scheduler.run_function
        reply = await run_function(
            lambda: spec.handle(self._state, spec.query_type.model_validate_json(body))
        )
        if isinstance(reply, LazyListings):
            lists = (msgspec.Raw(_encode_json(listing)) for listing in reply.lists)
            reply = reply._asdict() | {"lists": await self._scheduler.collect_items(lists)}
        await _JsonResponse(reply)(scope, receive, send)


class _GetEndpoint:
    def __init__(self, spec: RouteSpec, state: ServerState) -> None:
        self._spec, self._state = spec, state
        self._validate = TypeAdapter(spec.query_type).validator.validate_python
        parameters = list_parameters(spec.query_type)
        self._is_repeatable = {p["name"]: p["schema"].get("type") == "array" for p in parameters}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spec = self._spec
        query = self._validate(self._parse_query(scope["query_string"]))
        if spec.is_inline(self._state, query) if callable(spec.is_inline) else spec.is_inline:
            reply = spec.handle(self._state, query)
        else:
            reply = await run_in_threadpool(spec.handle, self._state, query)
        await _JsonResponse(reply)(scope, receive, send)

    def _parse_query(self, query_string: bytes) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
            if self._is_repeatable.get(name):
                values.setdefault(name, []).append(value)
            elif name in values and name in self._is_repeatable:
                raise UsageError(f"{name} is given twice. For several users, use POST /recommend.")
            else:
                values[name] = value
        return values


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is longer than {limits.MAX_HTTP_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limits.MAX_HTTP_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.MAX_HTTP_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body is truncated.") from None
    return bytes(body)


class _JsonResponse(Response):
    def __init__(self, content: object) -> None:
        """The base class would encode the same headers for each reply."""
        self.status_code, self.background, self.body = 200, None, _encode_json(content)
        self.raw_headers = [*_JSON_HEADERS, (b"content-length", b"%d" % len(self.body))]


def _convert_error(error: HTTPException | HowdahError | ValidationError) -> Response:
    if isinstance(error, HTTPException):
        return create_problem(error.status_code, error.detail, error.headers)
    if isinstance(error, HowdahError):
        return create_problem(404 if isinstance(error, UnknownIdError) else 422, str(error))
    details = (
        f"{'.'.join(map(str, detail['loc']))[:80] or 'body'}: {detail['msg']}"
        for detail in error.errors(include_input=False)[:_MAX_ERRORS_REPORTED]
    )
    return create_problem(422, "; ".join(details))
