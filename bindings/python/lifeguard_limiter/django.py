"""A limit for one Django view."""
from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asgiref.sync import iscoroutinefunction
from django.http import HttpResponse

from ._middleware import (LimitOrLimiter, MiddlewareOptions, RequestLimit, State, for_first_view,
                          resolved, response_headers, usual_refusal)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["rate_limit"]

View = Callable[..., Any]


def refuse(request: Any, decision: Decision) -> Any:
    status, _, body = usual_refusal(decision)
    return HttpResponse(body, status=status, content_type="application/json")


def state_of(request: Any) -> State:
    state: State = getattr(request, "scope", request.META)
    return state


def with_headers(request: Any, response: Any) -> Any:
    for name, value in response_headers(state_of(request)).items():
        response[name] = value
    return response


def limit_view(view: View, own: RequestLimit) -> View:
    def limited(request: Any, *arguments: Any, **named: Any) -> Any:
        if own.is_exempt(request, request.path_info):
            return view(request, *arguments, **named)
        with own.admitting(request, state_of(request)) as decision:
            return with_headers(request, view(request, *arguments, **named) if decision
                                else (own.refusal or refuse)(request, decision))
    return limited


def limit_async_view(view: View, own: RequestLimit) -> View:
    async def limited(request: Any, *arguments: Any, **named: Any) -> Any:
        if await own.is_exempt_async(request, request.path_info):
            return await view(request, *arguments, **named)
        async with own.admitting_async(request, state_of(request)) as decision:
            response = (view(request, *arguments, **named) if decision
                        else (own.refusal or refuse)(request, decision))
            return with_headers(request, await resolved(response))
    return limited


def rate_limit(limit: LimitOrLimiter = None,
               **options: Unpack[MiddlewareOptions]) -> Callable[[View], View]:
    """
    A decorator for a view function, or for what `as_view()` returns. `key`, `cost` and `exempt` get
    the request. `refusal` gets the request and the decision, and returns a response.
    """
    limit_for = for_first_view(limit, options)

    def decorate(view: View) -> View:
        is_async = iscoroutinefunction(view)
        own = limit_for(getattr(view, "view_class", view), is_async)
        return functools.wraps(view)((limit_async_view if is_async else limit_view)(view, own))
    return decorate
