"""
A reference model of the five algorithms, written to be obviously right rather than fast. It keeps a
list of events, computes with exact fractions, and finds each wait by binary search.
"""
import math
from collections import namedtuple
from fractions import Fraction

TOKEN_BUCKET, LEAKY_BUCKET, FIXED_WINDOW, SLIDING_LOG, SLIDING_COUNTER = range(5)
TAKE, PEEK, CHARGE, REFUND, RESET = 0, 1, 2, 3, 6
NEVER = ANY_TIME = 2**63 - 1
MAX_AMOUNT = 10**12
DAY = 86400 * 10**6
CENTURY = 36525 * DAY

Limit = namedtuple("Limit", "algorithm count capacity period")
Check = namedtuple("Check", "operation limit client cost charged_at shadow ban lease max_delay",
                   defaults=[ANY_TIME, 0, 0, 0, NEVER])
Verdict = namedtuple("Verdict", "allowed remaining retry_after reset_after delay at")


class Bucket:
    def __init__(self, limit):
        self.limit, self.level, self.since = limit, Fraction(0), 0
        self.rate = Fraction(limit.count, limit.period)

    def exact(self, now):
        return max(Fraction(0), self.level - (now - self.since) * self.rate)

    def used(self, now):
        return math.ceil(self.exact(now))

    def add(self, now, cost):
        self.level, self.since = min(self.exact(now) + cost, MAX_AMOUNT, CENTURY * self.rate), now

    def subtract(self, now, cost, charged_at):
        if self.limit.algorithm == LEAKY_BUCKET and self.exact(now) > 0:
            turn_ends = (now if charged_at == ANY_TIME else charged_at) + cost / self.rate
            if math.ceil(now + self.exact(now) / self.rate) > math.ceil(turn_ends):
                return  # A later request has its turn already.
        self.level, self.since = max(Fraction(0), self.exact(now) - cost), now


class History:
    def __init__(self, limit):
        self.limit, self.events = limit, []

    def window(self, time):
        """Returns the window that contains `time`. In a sliding log, each instant is a window."""
        return time if self.limit.algorithm == SLIDING_LOG else time // self.limit.period

    def sum_in(self, window):
        return sum(cost for time, cost in self.events if self.window(time) == window)

    def used(self, now):
        period = self.limit.period
        if self.limit.algorithm == SLIDING_LOG:
            return sum(cost for time, cost in self.events if now - period < time <= now)
        current = self.sum_in(self.window(now))
        if self.limit.algorithm == FIXED_WINDOW:
            return current
        weight = Fraction(period - now % period, period)
        return math.floor(current + self.sum_in(self.window(now) - 1) * weight)

    def add(self, now, cost):
        self.events = [e for e in self.events if e[0] >= now - 2 * self.limit.period]
        self.events.append([now, min(cost, MAX_AMOUNT - self.used(now))])

    def subtract(self, now, cost, charged_at):
        for event in reversed(self.events):
            if self.window(event[0]) <= self.window(charged_at):
                taken = min(event[1], cost)
                event[1] -= taken
                cost -= taken


def shortest_wait(counter, now, most_used):
    if counter.used(now) <= most_used:
        return 0
    too_short, enough = 0, CENTURY + 1
    while enough - too_short > 1:
        middle = (too_short + enough) // 2
        if counter.used(now + middle) <= most_used:
            enough = middle
        else:
            too_short = middle
    return enough


class Model:
    def __init__(self):
        self.counters = {}

    def counter(self, check):
        kind = Bucket if check.limit.algorithm in (TOKEN_BUCKET, LEAKY_BUCKET) else History
        return self.counters.setdefault((check.limit, check.client), kind(check.limit))

    def judge(self, now, check, checks):
        if check.operation not in (TAKE, PEEK):
            return 0, 0
        counter, limit = self.counter(check), check.limit
        cost = sum(other.cost for other in checks if self.counter(other) is counter)
        if cost > limit.capacity:
            return NEVER, 0
        queued = limit.algorithm == LEAKY_BUCKET and limit.count > 0
        delay = math.ceil(counter.exact(now) / counter.rate) if queued else 0
        return shortest_wait(counter, now, limit.capacity - cost), delay

    def run(self, now, checks):
        judged = [self.judge(now, check, checks) for check in checks]
        passes = all(wait == 0 for wait, _ in judged)
        for check in checks:
            if check.operation == CHARGE or (check.operation == TAKE and passes):
                self.counter(check).add(now, check.cost)
            elif check.operation == REFUND:
                self.counter(check).subtract(now, check.cost, check.charged_at)
            elif check.operation == RESET:
                self.counters.pop((check.limit, check.client), None)
        return [
            Verdict(wait == 0, max(0, check.limit.capacity - self.counter(check).used(now)), wait,
                    shortest_wait(self.counter(check), now, 0), delay if passes else 0, now)
            for check, (wait, delay) in zip(checks, judged)
        ]
