"""Renews the leases of the slots that blocking code holds, on one thread for each interval."""
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator

Renewal = Callable[[], object]

logger = logging.getLogger("lifeguard_limiter")
lock = threading.Lock()
# A thread runs for as long as its interval is in here.
renewals_by_interval: dict[float, set[Renewal]] = {}


def forget_the_parent_s_slots() -> None:
    global lock
    lock = threading.Lock()
    renewals_by_interval.clear()


os.register_at_fork(after_in_child=forget_the_parent_s_slots)


def renew_while_needed(interval: float) -> None:
    while True:
        time.sleep(interval)
        with lock:
            due = list(renewals_by_interval[interval])
            if not due:
                del renewals_by_interval[interval]
                return
        for renew in due:
            try:
                renew()
            except OSError as error:
                logger.warning("A slot could not be renewed: %s", error)


@contextlib.contextmanager
def renewing(interval: float, renew: Renewal) -> Iterator[None]:
    with lock:
        if interval not in renewals_by_interval:
            threading.Thread(target=renew_while_needed, args=[interval], daemon=True,
                             name="lifeguard-renewals").start()
        renewals = renewals_by_interval.setdefault(interval, set())
        renewals.add(renew)
    try:
        yield
    finally:
        with lock:
            renewals.discard(renew)
