"""
Sends commands through a copy of the application's redis-py client. The copy never resends, because
a command that has run would spend twice.
"""
from __future__ import annotations

import asyncio
import collections
import contextlib
import copy
import hashlib
import logging
import math
import time
import weakref
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis
import redis.asyncio
from redis.exceptions import NoScriptError, RedisError

from . import _native
from ._base import NoReply

Command = list[bytes]  # the arguments that follow the script

SCRIPT = _native.SCRIPT
DIGEST = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()

# After this many failures in a row, only one call in each RETRY_INTERVAL waits for Redis.
FAILURES_UNTIL_DOWN = 3
RETRY_INTERVAL = 1.0
CALLS_AT_ONCE = 16  # in each event loop
TIMEOUT_STEPS = 4
MOST_LATE_COMMANDS = 1000
LATE_COMMANDS_IN_A_CALL = 8

logger = logging.getLogger("lifeguard_limiter")


def copy_client(client: Any, timeout: float) -> Any:
    package = redis.asyncio if isinstance(client, redis.asyncio.Redis) else redis
    pool = client.connection_pool
    # These settings resend commands, or let a server that announces maintenance extend timeouts.
    settings = {name: value for name, value in pool.connection_kwargs.items()
                if not name.startswith(("retry", "maint", "orig_", "cache"))}
    settings.update(socket_timeout=timeout, socket_connect_timeout=timeout, decode_responses=False,
                    health_check_interval=0)
    settings.update(connection_class=pool.connection_class, max_connections=10_000)
    if not hasattr(pool, "sentinel_manager"):
        return package.Redis(connection_pool=package.ConnectionPool(**settings))
    # Asking the Sentinels for the primary must end in time too.
    manager = copy.copy(pool.sentinel_manager)
    manager.sentinels = [copy_client(each, timeout) for each in manager.sentinels]
    del settings["connection_pool"]
    return package.Redis(connection_pool=type(pool)(pool.service_name, manager, **settings))


class RedisLink:
    """Each call returns the script's reply, or a NoReply if there is none in time."""

    def __init__(self, client: Any, timeout: float) -> None:
        if not isinstance(client, (redis.Redis, redis.asyncio.Redis)):
            raise TypeError("`store` must be a redis.Redis or a redis.asyncio.Redis, for one "
                            f"server or from a Sentinel, not {type(client)}")
        self.client, self.timeout = client, timeout
        self.is_async = isinstance(client, redis.asyncio.Redis)
        self.copy = None if self.is_async else copy_client(client, timeout)
        # A connection and a semaphore belong to one event loop.
        self.in_loop: dict[asyncio.AbstractEventLoop, tuple[Any, asyncio.Semaphore]] = {}
        self.late_commands: collections.deque[Command] = collections.deque()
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

    def send_later(self, command: Command) -> None:
        """The command goes before a later call, perhaps more than once."""
        if len(self.late_commands) < MOST_LATE_COMMANDS:
            self.late_commands.append(command)

    def take_late_commands(self) -> list[Command]:
        commands: list[Command] = []
        with contextlib.suppress(IndexError):
            while self.late_commands and len(commands) < LATE_COMMANDS_IN_A_CALL:
                commands.append(self.late_commands.popleft())
        return commands

    def note_failure(self, error: Exception, late_commands: list[Command]) -> None:
        self.late_commands.extendleft(late_commands)
        if self.failures == 0:
            logger.warning("Redis has failed, so on_failure decides: %s", error)
        self.failures += 1
        self.retry_at = time.monotonic() + RETRY_INTERVAL

    def note_success(self) -> None:
        if self.failures > 0:
            logger.warning("Redis answers again.")
        self.failures = 0

    def send(self, commands: list[Command], latest_start: float = math.inf) -> Any:
        """Returns the reply to the last command."""
        assert self.copy is not None
        if time.monotonic() > latest_start:
            raise TimeoutError("no thread was free in time")
        for command in commands:
            try:
                reply = self.copy.execute_command("EVALSHA", DIGEST, *command)
            except NoScriptError:
                reply = self.copy.execute_command("EVAL", SCRIPT, *command)
        return reply

    def call(self, command: Command) -> Any:
        if not self.may_try():
            return NoReply.NOT_SENT
        late = self.take_late_commands()
        try:
            reply = self.send([*late, command])
        except (RedisError, OSError) as error:
            self.note_failure(error, late)
            return NoReply.UNANSWERED
        self.note_success()
        return reply

    async def send_async(self, sender: Any, commands: list[Command]) -> Any:
        if not self.is_async:
            return await asyncio.get_running_loop().run_in_executor(
                sender, self.send, commands, time.monotonic() + self.timeout)
        for command in commands:
            try:
                reply = await sender.execute_command("EVALSHA", DIGEST, *command)
            except NoScriptError:
                reply = await sender.execute_command("EVAL", SCRIPT, *command)
        return reply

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
            # The sockets' own timeout only ends calls that nobody waits for any more. A blocking
            # client gets threads of its own, because the application may keep the loop's busy.
            sender = (copy_client(self.client, 1 + 10 * self.timeout) if self.is_async
                      else ThreadPoolExecutor(CALLS_AT_ONCE, "lifeguard-redis"))
            self.in_loop[loop] = sender, asyncio.Semaphore(CALLS_AT_ONCE)
        return self.in_loop[loop]

    async def call_async(self, command: Command) -> Any:
        sender, turns = self.for_this_loop()
        async with turns:
            if not self.may_try():
                return NoReply.NOT_SENT
            late = self.take_late_commands()
            try:
                reply = await self.within_timeout(self.send_async(sender, [*late, command]))
            except (RedisError, OSError) as error:
                self.note_failure(error, late)
                return NoReply.UNANSWERED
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
