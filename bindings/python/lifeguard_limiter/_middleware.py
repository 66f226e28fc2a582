"""What the middleware of all frameworks has in common: its options, admission and refusals."""
from __future__ import annotations

import asyncio
import collections
import contextlib
import inspect
import json
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ._addresses import Proxies
from ._async_limiter import AsyncLimiter
from ._base import KEYS_ARE_ADDRESSES, BaseLimiter, Cost, Key, LimiterOptions
from ._files import default_path
from ._limiter import Limiter
from ._limits import Limits
from ._native import Decision

LimitOrLimiter: TypeAlias = Limits | Limiter | AsyncLimiter
# A WSGI environ or an ASGI scope. The limits that apply to one request leave notes in it.
State: TypeAlias = MutableMapping[str, Any]
DECISIONS = "lifeguard.decisions"
ADDRESS = "lifeguard.address"

# The OpenAI and Anthropic SDKs would sleep and retry, though they wait at most this long.
LONGEST_WAIT_TO_RETRY = 60


class MiddlewareOptions(LimiterOptions, total=False):
    """README.md describes each."""
    key: Callable[[Any], Any] | None
    cost: Cost | Callable[[Any], Cost]
    exempt: str | Sequence[str] | Callable[[Any], Any]
    refusal: Callable[[Any, Decision], Any] | None
    trusted_proxies: str | Sequence[str] | None
    client_ip_header: str
    ipv6_prefix: int


times_named: collections.Counter[str] = collections.Counter()


def unique_name(name: str) -> str:
    """All workers create their limits in the same order, so they agree on these names."""
    times_named[name] += 1
    return name if times_named[name] == 1 else f"{name} #{times_named[name]}"


def make_limiter(limit: LimitOrLimiter, options: MiddlewareOptions,
                 usual_name: str | None) -> BaseLimiter:
    own = MiddlewareOptions.__annotations__.keys() - LimiterOptions.__annotations__.keys()
    settings: dict[str, Any] = {name: value for name, value in options.items() if name not in own}
    if isinstance(limit, BaseLimiter):
        for name in settings:
            raise TypeError(f"give {name!r} to the limiter, not to the middleware")
        return limit
    settings.setdefault("source", "given" if options.get("key") else "ip")
    if settings.get("name") is None:
        settings["name"] = unique_name(usual_name or (limit if isinstance(limit, str) else "app"))
    if settings.get("store") is None:
        settings["store"] = default_path()
    return BaseLimiter(limit, **settings)


class RequestLimit:
    """Applies a limiter to requests. The options' functions get the framework's own `request`."""

    def __init__(self, limit: LimitOrLimiter, options: MiddlewareOptions,
                 usual_name: str | None = None) -> None:
        limiter = make_limiter(limit, options, usual_name)
        self.limiter, self.async_limiter = limiter._as(Limiter), limiter._as(AsyncLimiter)
        self.key, self.cost = options.get("key"), options.get("cost", 1)
        self.refusal = options.get("refusal")
        for name, function in ("key", self.key), ("refusal", self.refusal):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
        exempt = options.get("exempt", ())
        self.exempt = [exempt] if isinstance(exempt, str) else exempt
        self.has_own_proxies = options.get("trusted_proxies") is not None
        self.proxies = Proxies(options.get("trusted_proxies"),
                               options.get("client_ip_header", "X-Forwarded-For"),
                               options.get("ipv6_prefix", 64))

    def is_exempt(self, request: Any, path: str) -> bool:
        answer = self.exempt(request) if callable(self.exempt) else self.has_exempt_path(path)
        if inspect.iscoroutine(answer):
            answer.close()
            raise TypeError("exempt can be async only where the application is")
        return bool(answer)

    async def is_exempt_async(self, request: Any, path: str) -> bool:
        if callable(self.exempt):
            return bool(await resolved(self.exempt(request)))
        return self.has_exempt_path(path)

    def has_exempt_path(self, path: str) -> bool:
        assert not callable(self.exempt)
        # A server of files resolves "..", so such a request may lead out of an exempt folder.
        return any(path.startswith(each.rstrip("*")) and ".." not in path if each.endswith("*")
                   else path == each for each in self.exempt)

    def address_of(self, state: State) -> str:
        """A route's limit takes the middleware's word, unless it has its own trusted_proxies."""
        if self.has_own_proxies or ADDRESS not in state:
            is_asgi = "headers" in state
            state[ADDRESS] = (self.proxies.asgi_client if is_asgi else self.proxies.wsgi_client)(
                state)
        return self.proxies.key_of(state[ADDRESS])

    def identify(self, request: Any, state: State, key: Key | None) -> tuple[Key, Cost, int]:
        """A request without a key counts by its address, in a counter that no key can name."""
        address = self.address_of(state)
        cost = self.cost(request) if callable(self.cost) else self.cost
        if key is None or key == "" or key == b"":
            return address, cost, KEYS_ARE_ADDRESSES if self.key else 0
        return key, cost, 0

    @contextlib.contextmanager
    def admitting(self, request: Any, state: State) -> Iterator[Decision]:
        """Waits for a leaky bucket's delay, and holds any slot until the block ends."""
        key = self.key(request) if self.key else None
        with self.limiter._holding(*self.identify(request, state, key)) as decision:
            state.setdefault(DECISIONS, []).append(decision)
            if decision.delay:
                time.sleep(decision.delay)
            yield decision

    @contextlib.asynccontextmanager
    async def admitting_async(self, request: Any, state: State) -> AsyncIterator[Decision]:
        key = await resolved(self.key(request)) if self.key else None
        async with self.async_limiter._holding(*self.identify(request, state, key)) as decision:
            state.setdefault(DECISIONS, []).append(decision)
            if decision.delay:
                await asyncio.sleep(decision.delay)
            yield decision


def for_first_view(limit: LimitOrLimiter,
                   options: MiddlewareOptions) -> Callable[[Any, bool], RequestLimit]:
    """A decorator has one limit, which is named after the first view that it is applied to."""
    made: list[RequestLimit] = []

    def get(view: Any, is_async: bool) -> RequestLimit:
        if not made:
            made.append(RequestLimit(limit, options, getattr(view, "__qualname__", None)))
        if not is_async:
            made[0].limiter._require_blocking_client()
        return made[0]
    return get


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def response_headers(state: State) -> dict[str, str]:
    """Of all limits that the request has met, the headers show a refusal or the least remaining."""
    decision: Decision = min(state[DECISIONS], key=lambda each: (
        each.allowed, each.fallback == "open", each.remaining))
    headers = decision.headers
    if decision.retry_after > LONGEST_WAIT_TO_RETRY:
        headers["x-should-retry"] = "false"
    return headers


class Refusal(NamedTuple):
    status: int
    message: str
    body: bytes  # JSON


def usual_refusal(decision: Decision) -> Refusal:
    if decision.fallback == "closed":
        message = "The store that holds the limits cannot be reached."
        return Refusal(503, message,
                       json.dumps({"error": "store_unavailable", "message": message}).encode())
    wait = math.ceil(decision.retry_after) if decision.retry_after < math.inf else None
    message = ("This request can never fit in the rate limit." if wait is None else
               f"Too many requests. Retry after {wait} second{'' if wait == 1 else 's'}.")
    return Refusal(429, message, json.dumps({"error": "rate_limit_exceeded", "message": message,
                                             "rule": decision.name, "retry_after": wait}).encode())
