"""
Measures a Python rate limiter. The arguments are PACKAGE STORE PROCESSES KEYS. For each empty line
on standard input, it runs one round and prints the nanoseconds per decision, over all processes.
"""
import os
import random
import sys
import time
from collections.abc import Callable

import limits
from lifeguard_limiter import Limiter

LIMIT = "1000000/hour"
ROUND_SECONDS = 0.3
STORAGES: list[object] = []  # `limits` holds its storage only weakly

Take = Callable[[list[str]], int]


def with_lifeguard(store: str) -> Take:
    take = Limiter(LIMIT, store=store or None).take
    return lambda keys: sum([take(key).allowed for key in keys])


def with_limits(store: str) -> Take:
    """The fixed window is its fastest algorithm."""
    storage = limits.storage.storage_from_string(store or "memory://")
    hit, limit = limits.strategies.FixedWindowRateLimiter(storage).hit, limits.parse(LIMIT)
    STORAGES.append(storage)
    return lambda keys: sum([hit(limit, key) for key in keys])


def count_decisions(take: Take, keys: list[str], end: float) -> int:
    decided = 0
    while time.monotonic() < end:
        start = decided % len(keys)
        assert take(keys[start:start + 100]) == 100
        decided += 100
    return decided


def count_in_processes(take: Take, keys: list[str], end: float, processes: int) -> int:
    reader, writer = os.pipe()
    for index in range(processes):
        if os.fork() == 0:
            first = index * len(keys) // processes
            os.write(writer, b"%d " % count_decisions(take, keys[first:] + keys[:first], end))
            os._exit(0)
    os.close(writer)
    assert all(os.wait()[1] == 0 for _ in range(processes))
    with open(reader) as counts:
        return sum(map(int, counts.read().split()))


def main(package: str, store: str, processes: int, key_count: int) -> None:
    take = {"lifeguard": with_lifeguard, "limits": with_limits}[package](store)
    known = [f"key-{index:012}" for index in range(key_count)]
    take(known)
    keys = random.Random(1).choices(known, k=100_000)
    for _ in sys.stdin:
        start = time.monotonic()
        decided = (count_decisions(take, keys, start + ROUND_SECONDS) if processes == 1
                   else count_in_processes(take, keys, start + ROUND_SECONDS, processes))
        print((time.monotonic() - start) * 1e9 / decided, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
