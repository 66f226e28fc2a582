"""What Limiter and AsyncLimiter have in common: their options, and all but the waiting."""
from __future__ import annotations

import enum
import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

from . import _native
from ._files import Store, open_file
from ._limits import IN_FLIGHT, NEVER, Algorithm, Limits, Source, choose, read_limits
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._redis import RedisLink

# A list has a key or a cost for each of the limits.
Key: TypeAlias = str | bytes | int | list[Any]
Cost: TypeAlias = int | list[int]
Style = Literal["x-ratelimit", "ietf-10", "ietf-06"]
AnyLimiter = TypeVar("AnyLimiter", bound="BaseLimiter")

# The numbers are those of lifeguard.h and native.h.
TAKE, PEEK, CHARGE, REFUND, RESET, HOLD, RENEW, RELEASE, RESERVE, CANCEL = range(10)
KEYS_ARE_ADDRESSES = 2
STYLES = {"x-ratelimit": 1, "ietf-10": 2, "ietf-06": 4}
FALLBACKS = {"local": 1, "open": 2, "closed": 3}

RENEWALS_IN_A_LEASE = 3


class NoReply(enum.Enum):
    NOT_SENT = enum.auto()
    UNANSWERED = enum.auto()  # so Redis may have run the command, or may yet


class LimiterOptions(TypedDict, total=False):
    """README.md describes each."""
    name: str | None
    algorithm: Algorithm | None
    burst: int | None
    source: Source
    in_flight: int | None
    lease: float
    headers: Style | Sequence[Style]
    store: Any
    size: int
    clock: Callable[[], int] | None
    prefix: str
    secret: str | None
    timeout: float
    on_failure: Literal["local", "open", "closed"]


def read_styles(given: str | Sequence[str]) -> int:
    names = {given} if isinstance(given, str) else set(given)
    if {"ietf-10", "ietf-06"} <= names:
        raise ValueError("headers can have only one of ietf-10 and ietf-06")
    return sum(choose("headers", name, STYLES) for name in names)


def read_path(store: Any) -> bytes | None:
    """Returns None if the store is not a file."""
    if not isinstance(store, (str, bytes, os.PathLike)):
        return None
    if b"://" in os.fsencode(store):
        raise ValueError("`store` is a path, not a URL; for Redis, give redis.Redis.from_url(url)")
    return os.fsencode(store)


def charge_time(decision: Decision | None) -> int:
    return NEVER if decision is None else decision.at_us + round(decision.delay * 1e6)


class BaseLimiter:
    def __init__(self, limit: Limits = None, **options: Unpack[LimiterOptions]) -> None:
        for name in options.keys() - LimiterOptions.__annotations__.keys():
            raise TypeError(f"there is no option {name!r}")
        configs = read_limits(limit, options)
        styles = read_styles(options.get("headers", "x-ratelimit"))
        self._on_failure = choose("on_failure", options.get("on_failure", "local"), FALLBACKS)
        store, size, clock = options.get("store"), options.get("size", 0), options.get("clock")
        path = read_path(store)
        # With Redis, the store in memory has the last known usage, for on_failure="local".
        self._store = Store(None, size, clock) if path is None else open_file(path, size, clock)
        self._limits = _native.make_limits(self._store.handle, configs, styles)
        leases = [each.period_us / 1e6 for each in configs if each.algorithm == IN_FLIGHT]
        self._renew_every = min(leases, default=math.inf) / RENEWALS_IN_A_LEASE
        self._redis_keys = options.get("prefix", "lifeguard"), options.get("secret")
        self._redis: RedisLink | None = None
        if store is not None and path is None:
            self._use_redis(store, options.get("timeout", 0.1))

    def _use_redis(self, client: Any, timeout: float) -> None:
        if not hasattr(client, "execute_command"):
            raise TypeError(f"`store` must be None, a path or a Redis client, not {type(client)}")
        if not 0 < timeout <= 60:
            raise ValueError(f"timeout must be above 0 and at most 60 seconds, not {timeout!r}")
        self._prepare(PEEK, "", 0)  # Raises now if the prefix or the secret is not valid.
        from ._redis import link_for
        self._redis = link_for(client, timeout)

    def _require_blocking_client(self) -> None:
        if self._redis and self._redis.is_async:
            raise TypeError("a redis.asyncio client needs an AsyncLimiter, or code that is async")

    def _as(self, kind: type[AnyLimiter]) -> AnyLimiter:
        """The same limits and store, with blocking or with async calls."""
        twin = kind.__new__(kind)
        vars(twin).update(vars(self))
        return twin

    def _prepare(self, operation: int, key: Key, cost: Cost, flags: int = 0, time_us: int = 0,
                 lease: int = 0) -> tuple[list[bytes], tuple[Any, ...]]:
        """Returns the arguments for Redis, and the request to pass to `_conclude`."""
        request = self._limits, operation, key, cost, flags, time_us
        arguments, lease = _native.prepare_command(self._redis_keys, *request, lease)
        return arguments, (*request, lease)

    def _conclude(self, reply: object, request: tuple[Any, ...]) -> Decision:
        if not isinstance(reply, NoReply):
            return _native.read_reply(reply, *request)
        self._release_later(reply, request)
        return _native.fall_back(self._on_failure, *request)

    def _release_later(self, reply: NoReply, request: tuple[Any, ...]) -> None:
        """Otherwise a slot that Redis holds for nobody would stay taken until its lease ends."""
        _, operation, key, _, flags, _, lease = request
        if self._redis and lease and (
                operation == RELEASE or operation == TAKE and reply is NoReply.UNANSWERED):
            self._redis.send_later(self._prepare(RELEASE, key, 0, flags, 0, lease)[0])

    def _give_back_locally(self, operation: int, key: Key, cost: Cost, spent: Decision) -> Decision:
        """Redis may never have counted what was spent while it did not answer."""
        return _native.fall_back(self._on_failure, self._limits, operation, key, cost, 0,
                                 charge_time(spent))

    def statistics(self) -> dict[str, int]:
        """The store's keys, used_bytes, max_bytes, evictions and repairs. It does not ask Redis."""
        return _native.store_statistics(self._store.handle)
