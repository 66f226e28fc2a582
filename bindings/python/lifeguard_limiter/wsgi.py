"""Middleware for Flask, Django and any other WSGI application."""
from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from ._middleware import (LimitOrLimiter, MiddlewareOptions, RequestLimit, response_headers,
                          usual_refusal)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

Application = Callable[[dict[str, Any], Any], Iterable[bytes]]


def refuse(environ: dict[str, Any], decision: Decision) -> Application:
    status, _, body = usual_refusal(decision)

    def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        start_response(f"{status} {HTTPStatus(status).phrase}",
                       [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]
    return application


class BodyWithSlot:
    """The server closes a body when it has been sent, or when the client has gone."""

    def __init__(self, body: Iterable[bytes], slot: contextlib.ExitStack) -> None:
        self.body, self.slot = body, slot

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.body)

    def close(self) -> None:
        with self.slot:
            if hasattr(self.body, "close"):
                self.body.close()


class RateLimitMiddleware:
    """
    Limits all requests to `app`. `key`, `cost` and `exempt` get the environ. `refusal` gets the
    environ and the decision, and returns a WSGI application such as a Flask response.
    """

    def __init__(self, app: Application, limit: LimitOrLimiter = None,
                 **options: Unpack[MiddlewareOptions]) -> None:
        self.app = app
        self._limit = RequestLimit(limit, options)
        self._limit.limiter._require_blocking_client()

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if self._limit.is_exempt(environ, environ.get("PATH_INFO", "")):
            self._limit.address_of(environ)  # for a route's own limit
            return self.app(environ, start_response)

        def start_with_headers(status: str, headers: list[tuple[str, str]], *error: Any,
                               **named_error: Any) -> Any:
            ours = response_headers(environ)
            replaced = {name.lower() for name in ours}
            kept = [header for header in headers if header[0].lower() not in replaced]
            return start_response(status, [*kept, *ours.items()], *error, **named_error)

        with contextlib.ExitStack() as slot:
            decision = slot.enter_context(self._limit.admitting(environ, environ))
            app = self.app if decision else (self._limit.refusal or refuse)(environ, decision)
            body = app(environ, start_with_headers)
            if decision.lease:
                body = BodyWithSlot(body, slot.pop_all())
        return body
