"""
Sends commands through a copy of the application's redis-py client. The copy never resends, because
a command that has run would spend twice.
"""
from __future__ import annotations

import asyncio
import hashlib
import logging
import time
import weakref
from collections.abc import Awaitable
from typing import Any

import redis
import redis.asyncio
from redis.exceptions import NoScriptError, RedisError

from . import _native

SCRIPT = _native.SCRIPT
DIGEST = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()

# After this many failures in a row, only one call in each RETRY_INTERVAL waits for Redis.
FAILURES_UNTIL_DOWN = 3
RETRY_INTERVAL = 1.0
CALLS_AT_ONCE = 16  # in each event loop
TIMEOUT_STEPS = 4

logger = logging.getLogger("lifeguard_limiter")


def copy_client(client: Any, timeout: float) -> Any:
    package = redis.asyncio if isinstance(client, redis.asyncio.Redis) else redis
    pool = client.connection_pool
    # These settings resend commands, or let a server that announces maintenance extend timeouts.
    settings = {name: value for name, value in pool.connection_kwargs.items()
                if not name.startswith(("retry", "maint", "orig_", "cache"))}
    settings.update(socket_timeout=timeout, socket_connect_timeout=timeout, decode_responses=False,
                    health_check_interval=0)
    return package.Redis(connection_pool=package.ConnectionPool(
        connection_class=pool.connection_class, max_connections=10_000, **settings))


class RedisLink:
    """Each call returns the script's reply, or None if there is none in time."""

    def __init__(self, client: Any, timeout: float) -> None:
        if not isinstance(client, (redis.Redis, redis.asyncio.Redis)):
            raise TypeError("`store` must be a redis.Redis or a redis.asyncio.Redis, for one "
                            f"server or from a Sentinel, not {type(client)}")
        self.client, self.timeout = client, timeout
        self.is_async = isinstance(client, redis.asyncio.Redis)
        self.copy = None if self.is_async else copy_client(client, timeout)
        # A connection and a semaphore belong to one event loop.
        self.in_loop: dict[asyncio.AbstractEventLoop, tuple[Any, asyncio.Semaphore]] = {}
        self.tasks: set[asyncio.Future[Any]] = set()
        self.failures = 0
        self.retry_at = 0.0

    def may_try(self) -> bool:
        if self.failures < FAILURES_UNTIL_DOWN:
            return True
        is_due = time.monotonic() >= self.retry_at
        if is_due:
            self.retry_at = time.monotonic() + RETRY_INTERVAL
        return is_due

    def note_failure(self, error: Exception) -> None:
        if self.failures == 0:
            logger.warning("Redis has failed, so on_failure decides: %s", error)
        self.failures += 1
        self.retry_at = time.monotonic() + RETRY_INTERVAL

    def note_success(self) -> None:
        if self.failures > 0:
            logger.warning("Redis answers again.")
        self.failures = 0

    def send(self, arguments: list[bytes]) -> Any:
        assert self.copy is not None
        try:
            return self.copy.execute_command("EVALSHA", DIGEST, *arguments)
        except NoScriptError:
            return self.copy.execute_command("EVAL", SCRIPT, *arguments)

    def call(self, arguments: list[bytes]) -> Any:
        if not self.may_try():
            return None
        try:
            reply = self.send(arguments)
        except (RedisError, OSError) as error:
            self.note_failure(error)
            return None
        self.note_success()
        return reply

    async def send_async(self, copy: Any, arguments: list[bytes]) -> Any:
        if copy is None:
            return await asyncio.to_thread(self.send, arguments)
        try:
            return await copy.execute_command("EVALSHA", DIGEST, *arguments)
        except NoScriptError:
            return await copy.execute_command("EVAL", SCRIPT, *arguments)

    def forget_task(self, task: asyncio.Future[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log it

    async def within_timeout(self, work: Awaitable[Any]) -> Any:
        """
        The work is never cancelled: some versions of redis-py would give its reply to the next
        command. The time is counted in steps, so that a blocked event loop uses up only one.
        """
        task = asyncio.ensure_future(work)
        self.tasks.add(task)
        task.add_done_callback(self.forget_task)
        for _ in range(TIMEOUT_STEPS):
            await asyncio.wait([task], timeout=self.timeout / TIMEOUT_STEPS)
            if task.done():
                return task.result()
        raise TimeoutError(f"no reply in {self.timeout} s")

    def for_this_loop(self) -> tuple[Any, asyncio.Semaphore]:
        loop = asyncio.get_running_loop()
        if loop not in self.in_loop:
            for closed in [each for each in list(self.in_loop) if each.is_closed()]:
                self.in_loop.pop(closed, None)
            # The sockets' own timeout only ends calls that nobody waits for any more.
            copy = copy_client(self.client, 1 + 10 * self.timeout) if self.is_async else None
            self.in_loop[loop] = copy, asyncio.Semaphore(CALLS_AT_ONCE)
        return self.in_loop[loop]

    async def call_async(self, arguments: list[bytes]) -> Any:
        copy, turns = self.for_this_loop()
        async with turns:
            if not self.may_try():
                return None
            try:
                reply = await self.within_timeout(self.send_async(copy, arguments))
            except (RedisError, OSError) as error:
                self.note_failure(error)
                return None
        self.note_success()
        return reply

    def close(self) -> None:
        """Other limiters may share the copy. They finish their calls, and connect again."""
        if self.copy is not None:
            self.copy.connection_pool.disconnect(inuse_connections=False)

    async def close_async(self) -> None:
        self.close()
        if self.is_async:
            await self.for_this_loop()[0].connection_pool.disconnect(inuse_connections=False)


links: weakref.WeakValueDictionary[tuple[int, float], RedisLink] = weakref.WeakValueDictionary()


def link_for(client: Any, timeout: float) -> RedisLink:
    """The limiters of one client share their connections, and what they know of an outage."""
    link = links.get((id(client), timeout))
    if link is None:
        link = links[id(client), timeout] = RedisLink(client, timeout)
    return link
