"""The limiter for code that may block."""
from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from ._base import (CANCEL, CHARGE, HOLD, PEEK, REFUND, RELEASE, RENEW, RESERVE, RESET, TAKE,
                    BaseLimiter, Cost, Key, charge_time)
from ._limits import microseconds
from ._native import Decision, run
from ._renewals import renewing


class Limiter(BaseLimiter):
    """
    Decides whether a key may pass under one or more limits, such as "100/minute". Any number of
    threads may share it, and it goes on working after a fork.
    """

    def _use_redis(self, client: Any, timeout: float) -> None:
        super()._use_redis(client, timeout)
        self._require_blocking_client()

    def _run(self, *request: Any) -> Decision:
        if self._redis is None:
            return run(self._limits, *request)
        arguments, prepared = self._prepare(*request)
        return self._conclude(self._redis.call(arguments), prepared)

    def take(self, key: Key, cost: Cost = 1) -> Decision:
        """Spends `cost` if every limit has room for it. A refused call spends nothing."""
        if self._redis is None:
            return run(self._limits, TAKE, key, cost)
        return self._run(TAKE, key, cost)

    def peek(self, key: Key, cost: Cost = 1) -> Decision:
        """Gives the answer that `take` would, but spends nothing."""
        return self._run(PEEK, key, cost)

    def charge(self, key: Key, cost: Cost = 1) -> Decision:
        """Spends `cost` even if there is no room, for a cost that is known only afterwards."""
        return self._run(CHARGE, key, cost)

    def refund(self, key: Key, cost: Cost = 1, spent: Decision | None = None) -> Decision:
        """Gives back `cost`. With the decision that `spent` it, no later window gains by it."""
        if spent is not None and not spent.allowed:
            return self.peek(key, 0)
        if spent is not None and spent.fallback:
            return self._give_back_locally(REFUND, key, cost, spent)
        return self._run(REFUND, key, cost, 0, charge_time(spent))

    def reset(self, key: Key) -> Decision:
        """Forgets the key's usage. A hold stays."""
        return self._run(RESET, key, 0)

    def hold(self, key: Key, seconds: float) -> Decision:
        """Refuses the key for this long. It never shortens a hold, except that 0 ends it."""
        return self._run(HOLD, key, 0, 0, microseconds(seconds))

    def reserve(self, key: Key, cost: Cost = 1, max_delay: float | None = None) -> Decision:
        """Takes the next free turn, without blocking. If it is allowed, go ahead after `delay`."""
        return self._run(RESERVE, key, cost, 0, microseconds(max_delay))

    def cancel(self, key: Key, cost: Cost, turn: Decision) -> None:
        """Gives back a reserved turn that you will not use."""
        if turn.allowed and turn.fallback:
            self._give_back_locally(CANCEL, key, cost, turn)
        elif turn.allowed:
            self._run(CANCEL, key, cost, 0, charge_time(turn))

    def wait(self, key: Key, cost: Cost = 1, timeout: float | None = None) -> Decision:
        """
        Blocks until the key's turn, in order of arrival. It returns a refusal as soon as it is
        clear that the turn would come after `timeout`. If it is interrupted, it spends nothing.
        """
        left = math.inf if timeout is None else timeout
        deadline = time.monotonic() + left
        while True:
            turn = self.reserve(key, cost, left)
            if turn.delay > 0:
                turn = self._await_turn(key, cost, turn)
            if turn or turn.retry_after >= deadline - time.monotonic():
                return turn
            time.sleep(turn.retry_after)
            left = max(0, deadline - time.monotonic())

    def _await_turn(self, key: Key, cost: Cost, turn: Decision) -> Decision:
        """If a hold has begun meanwhile, it gives up the turn and returns a refusal."""
        with contextlib.ExitStack() as unless_used:
            unless_used.callback(self.cancel, key, cost, turn)
            time.sleep(turn.delay)
            now = self.peek(key, 0)
            if now.held:
                return now
            unless_used.pop_all()
        return turn._end_delay()

    def slot(self, key: Key, cost: Cost = 1) -> contextlib.AbstractContextManager[Decision]:
        """Takes, and holds any in-flight slot until the `with` block ends. Check the decision."""
        return self._holding(key, cost, 0)

    @contextlib.contextmanager
    def _holding(self, key: Key, cost: Cost, flags: int) -> Iterator[Decision]:
        decision = self._run(TAKE, key, cost, flags)
        if not decision.lease:
            yield decision
            return
        slot = key, 0, flags, 0, decision.lease
        try:
            with renewing(self._renew_every, lambda: self._run(RENEW, *slot)):
                yield decision
        finally:
            self._run(RELEASE, *slot)

    def renew(self, key: Key, taken: Decision) -> Decision:
        """Holds a slot from `take` for another lease. It is refused if the lease has run out."""
        return self._run(RENEW, key, 0, 0, 0, taken.lease) if taken.lease else taken

    def release(self, key: Key, taken: Decision) -> None:
        """Frees any slot that `take` took. It is safe to repeat."""
        if taken.lease:
            self._run(RELEASE, key, 0, 0, 0, taken.lease)

    def close(self) -> None:
        """Closes the limiter's own connections to Redis. Your client stays open."""
        if self._redis:
            self._redis.close()
