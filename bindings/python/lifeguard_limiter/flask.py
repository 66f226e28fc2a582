"""A limit for one Flask view."""
from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from flask import Response, after_this_request, current_app, request

from ._middleware import (LimitOrLimiter, MiddlewareOptions, for_first_view, response_headers,
                          usual_refusal)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["rate_limit"]

View = Callable[..., Any]


def refuse(request: Any, decision: Decision) -> Response:
    status, _, body = usual_refusal(decision)
    return Response(body, status, content_type="application/json")


def add_headers(response: Response) -> Response:
    response.headers.update(response_headers(request.environ))
    return response


def rate_limit(limit: LimitOrLimiter = None,
               **options: Unpack[MiddlewareOptions]) -> Callable[[View], View]:
    """
    A decorator, to put below the route's. `key`, `cost` and `exempt` get the request. `refusal`
    gets the request and the decision, and returns what a view would.
    """
    limit_for = for_first_view(limit, options)

    def decorate(view: View) -> View:
        own = limit_for(view, False)

        @functools.wraps(view)
        def limited(*arguments: Any, **named: Any) -> Any:
            if own.is_exempt(request, request.path):
                return current_app.ensure_sync(view)(*arguments, **named)
            with own.admitting(request, request.environ) as decision:
                after_this_request(add_headers)
                if not decision:
                    return (own.refusal or refuse)(request, decision)
                return current_app.ensure_sync(view)(*arguments, **named)
        return limited
    return decorate
