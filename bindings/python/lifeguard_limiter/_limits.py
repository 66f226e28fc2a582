"""Reads limits as the application writes them."""
from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _native

Algorithm = Literal["token_bucket", "leaky_bucket", "fixed_window", "sliding_log",
                    "sliding_counter"]
Source = Literal["given", "ip", "customer"]

# The numbers are those of lifeguard.h.
ALGORITHMS = {"token_bucket": 0, "leaky_bucket": 1, "fixed_window": 2, "sliding_log": 3,
              "sliding_counter": 4}
IN_FLIGHT = 6
SOURCES = {"given": 0, "ip": 1, "customer": 2}
NEVER = 2**63 - 1
DEFAULT_LEASE = 60


@dataclass(frozen=True)
class Limit:
    """One of a limiter's limits, with settings of its own. It has a rate or `in_flight`."""
    rate: str | None = None
    name: str | None = None
    algorithm: Algorithm | None = None
    burst: int | None = None
    source: Source | None = None
    in_flight: int | None = None
    lease: float | None = None


Limits: TypeAlias = str | Limit | Sequence[str | Limit] | None
LIMIT_OPTIONS = [field.name for field in fields(Limit)[1:]]


class LimitConfig(NamedTuple):
    name: str
    algorithm: int
    count_: int
    period_us: int
    burst: int
    source: int


def choose(option: str, given: str, choices: Mapping[str, int]) -> int:
    if given not in choices:
        raise ValueError(f"{option} must be one of {', '.join(choices)}, not {given!r}")
    return choices[given]


def microseconds(seconds: float | None) -> int:
    """None and infinity mean no end."""
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"a time must be 0 or more seconds, not {seconds!r}")
    return NEVER if seconds is None else round(min(seconds * 1e6, NEVER))


def read_limit(limit: Limit, name: str | None, is_alone: bool) -> LimitConfig:
    source = choose("source", limit.source or "given", SOURCES)
    if (limit.rate is None) == (limit.in_flight is None):
        raise ValueError("a limit has either a rate, such as '100/minute', or in_flight")
    if limit.rate is None:
        assert limit.in_flight is not None
        own_name = (name if is_alone else f"{name}/in_flight") if name else "in_flight"
        lease_us = microseconds(DEFAULT_LEASE if limit.lease is None else limit.lease)
        return LimitConfig(limit.name or own_name, IN_FLIGHT, limit.in_flight, lease_us, 0, source)
    try:
        algorithm, count, period_us = _native.parse_limit(limit.rate, bool(limit.burst))
    except ValueError as error:
        raise ValueError(f"{limit.rate!r} is not a limit: {error}") from None
    if limit.algorithm is not None:
        algorithm = choose("algorithm", limit.algorithm, ALGORITHMS)
    # The period, unlike the count, can be in a name: changing it starts new counters anyway.
    own_name = (name if is_alone else f"{name}/{period_us / 1e6:.15g}s") if name else limit.rate
    return LimitConfig(limit.name or own_name.strip(), algorithm, count, period_us,
                       limit.burst or 0, source)


def read_limits(given: Limits, options: Mapping[str, Any]) -> tuple[LimitConfig, ...]:
    """The limiter's `options` apply to each limit that does not have its own."""
    if isinstance(given, str):
        given = [text for text in given.split(";") if text.strip()] or [given]
    elif given is None or isinstance(given, Limit):
        given = [given] if given else []
    if not isinstance(given, Sequence) or not all(isinstance(each, (str, Limit)) for each in given):
        raise TypeError(f"a limit is a text such as '100/minute', a Limit or a list, not {given!r}")
    limits = [Limit(each) if isinstance(each, str) else each for each in given]
    if options.get("in_flight") is not None or not limits:
        limits.append(Limit(in_flight=options.get("in_flight")))
    shared = ["algorithm", "burst", "source", "lease"]
    configs = tuple(
        read_limit(replace(limit, **{option: options.get(option) for option in shared
                                     if getattr(limit, option) is None}),
                   options.get("name"), len(limits) == 1)
        for limit in limits)
    if len({(each.name, each.algorithm, each.period_us, each.source) for each in configs}) < len(
            configs):
        raise ValueError("two of the limits would share their counters; give each a Limit(name=…)")
    return configs
