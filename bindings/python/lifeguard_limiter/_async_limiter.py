"""The limiter for asyncio. Its calls are those of _limiter.py, which describes them."""
from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from ._base import (CANCEL, CHARGE, HOLD, PEEK, REFUND, RELEASE, RENEW, RESERVE, RESET, TAKE,
                    BaseLimiter, Cost, Key, NoReply, charge_time)
from ._limits import microseconds
from ._native import Decision, run

logger = logging.getLogger("lifeguard_limiter")


class AsyncLimiter(BaseLimiter):
    """
    A Limiter whose calls are awaited. It never blocks the event loop on Redis: a client that is not
    from redis.asyncio is used on another thread.
    """

    async def _run(self, *request: Any) -> Decision:
        if self._redis is None:
            return run(self._limits, *request)
        arguments, prepared = self._prepare(*request)
        try:
            return self._conclude(await self._redis.call_async(arguments), prepared)
        except asyncio.CancelledError:
            self._release_later(NoReply.UNANSWERED, prepared)
            raise

    async def take(self, key: Key, cost: Cost = 1) -> Decision:
        return await self._run(TAKE, key, cost)

    async def peek(self, key: Key, cost: Cost = 1) -> Decision:
        return await self._run(PEEK, key, cost)

    async def charge(self, key: Key, cost: Cost = 1) -> Decision:
        return await self._run(CHARGE, key, cost)

    async def refund(self, key: Key, cost: Cost = 1, spent: Decision | None = None) -> Decision:
        if spent is not None and not spent.allowed:
            return await self.peek(key, 0)
        if spent is not None and spent.fallback:
            return self._give_back_locally(REFUND, key, cost, spent)
        return await self._run(REFUND, key, cost, 0, charge_time(spent))

    async def reset(self, key: Key) -> Decision:
        return await self._run(RESET, key, 0)

    async def hold(self, key: Key, seconds: float) -> Decision:
        return await self._run(HOLD, key, 0, 0, microseconds(seconds))

    async def reserve(self, key: Key, cost: Cost = 1, max_delay: float | None = None) -> Decision:
        return await self._run(RESERVE, key, cost, 0, microseconds(max_delay))

    async def cancel(self, key: Key, cost: Cost, turn: Decision) -> None:
        if turn.allowed and turn.fallback:
            self._give_back_locally(CANCEL, key, cost, turn)
        elif turn.allowed:
            await self._run(CANCEL, key, cost, 0, charge_time(turn))

    async def wait(self, key: Key, cost: Cost = 1, timeout: float | None = None) -> Decision:
        left = math.inf if timeout is None else timeout
        deadline = time.monotonic() + left
        while True:
            turn = await self.reserve(key, cost, left)
            if turn.delay > 0:
                turn = await self._await_turn(key, cost, turn)
            if turn or turn.retry_after >= deadline - time.monotonic():
                return turn
            await asyncio.sleep(turn.retry_after)
            left = max(0, deadline - time.monotonic())

    async def _await_turn(self, key: Key, cost: Cost, turn: Decision) -> Decision:
        async with contextlib.AsyncExitStack() as unless_used:
            unless_used.push_async_callback(lambda: asyncio.shield(self.cancel(key, cost, turn)))
            await asyncio.sleep(turn.delay)
            now = await self.peek(key, 0)
            if now.held:
                return now
            unless_used.pop_all()
        return turn._end_delay()

    def slot(self, key: Key, cost: Cost = 1) -> contextlib.AbstractAsyncContextManager[Decision]:
        return self._holding(key, cost, 0)

    @contextlib.asynccontextmanager
    async def _holding(self, key: Key, cost: Cost, flags: int) -> AsyncIterator[Decision]:
        decision = await self._run(TAKE, key, cost, flags)
        if not decision.lease:
            yield decision
            return
        slot = key, 0, flags, 0, decision.lease
        renewals = asyncio.create_task(self._keep_renewing(slot))
        try:
            yield decision
        finally:
            renewals.cancel()
            # Frameworks cancel a request's task again at each await once its client has gone.
            await asyncio.shield(self._run(RELEASE, *slot))

    async def _keep_renewing(self, slot: tuple[Any, ...]) -> None:
        while True:
            await asyncio.sleep(self._renew_every)
            try:
                await self._run(RENEW, *slot)
            except OSError as error:
                logger.warning("A slot could not be renewed: %s", error)

    async def renew(self, key: Key, taken: Decision) -> Decision:
        return await self._run(RENEW, key, 0, 0, 0, taken.lease) if taken.lease else taken

    async def release(self, key: Key, taken: Decision) -> None:
        if taken.lease:
            await self._run(RELEASE, key, 0, 0, 0, taken.lease)

    async def close(self) -> None:
        if self._redis:
            await self._redis.close_async()
