"""Middleware for FastAPI, Starlette, Django and any other ASGI application."""
from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._middleware import (LimitOrLimiter, MiddlewareOptions, RequestLimit, State, resolved,
                          response_headers, usual_refusal)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

Application = Callable[[Any, Any, Any], Awaitable[None]]


def refuse(scope: State, decision: Decision) -> Application:
    status, _, body = usual_refusal(decision)

    async def application(scope: State, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": status, "headers": [
            (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})
    return application


class RateLimitMiddleware:
    """
    Limits all requests and WebSocket handshakes. `key`, `cost` and `exempt` get the scope.
    `refusal` gets the scope and the decision, and returns an ASGI application such as a response.
    """

    def __init__(self, app: Application, limit: LimitOrLimiter = None,
                 **options: Unpack[MiddlewareOptions]) -> None:
        self.app = app
        self._limit = RequestLimit(limit, options)

    async def __call__(self, scope: State, receive: Any, send: Any) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        if await self._limit.is_exempt_async(scope, scope["path"]):
            self._limit.address_of(scope)  # for a route's own limit
            return await self.app(scope, receive, send)

        async def send_with_headers(message: State) -> None:
            if message["type"] == "http.response.start":
                ours = {name.lower().encode(): value.encode()
                        for name, value in response_headers(scope).items()}
                kept = [each for each in message.get("headers", []) if each[0].lower() not in ours]
                message = {**message, "headers": [*kept, *ours.items()]}
            await send(message)

        async with self._limit.admitting_async(scope, scope) as decision:
            if decision:
                await self.app(scope, receive, send_with_headers)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": 1008})
            else:
                refusal = await resolved((self._limit.refusal or refuse)(scope, decision))
                await refusal(scope, receive, send_with_headers)
