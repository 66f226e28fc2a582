"""A limit for one FastAPI route or router."""
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from fastapi import Depends, HTTPException, Request, Response

from ._middleware import (LimitOrLimiter, MiddlewareOptions, RequestLimit, resolved,
                          response_headers, usual_refusal)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["rate_limit"]


def refuse(request: Request, decision: Decision) -> Exception:
    status, message, _ = usual_refusal(decision)
    return HTTPException(status, message)


def rate_limit(limit: LimitOrLimiter = None, **options: "Unpack[MiddlewareOptions]") -> Any:
    """
    A dependency, as in `dependencies=[rate_limit("5/minute")]`. `key`, `cost` and `exempt` get the
    request. `refusal` gets the request and the decision, and returns the exception to raise.
    """
    own = RequestLimit(limit, options)

    async def admit(request: Request, response: Response) -> AsyncIterator[Decision | None]:
        if await own.is_exempt_async(request, request.scope["path"]):
            yield None
            return
        async with own.admitting_async(request, request.scope) as decision:
            headers = response_headers(request.scope)
            if not decision:
                error = await resolved((own.refusal or refuse)(request, decision))
                error.headers = {**(getattr(error, "headers", None) or {}), **headers}
                raise error
            response.headers.update(headers)
            yield decision
    return Depends(admit)
