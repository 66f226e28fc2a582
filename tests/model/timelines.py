"""Makes random sequences of timed requests, called timelines, and the model's results for them."""
from model.model import (ANY_TIME, CENTURY, CHARGE, DAY, LEAKY_BUCKET, MAX_AMOUNT, NEVER, PEEK,
                         REFUND, RESET, SLIDING_LOG, TAKE, Check, Limit, Model)

# The latest time to test, in the year 2254. Redis's Lua computes with doubles, so a window must end
# before 2**53 microseconds.
LAST_TIME = 2**53 - 366 * DAY
ALGORITHMS = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter"]


def any_scale(rng, low, high):
    """Returns a number from `low` to `high`. Small, huge and boundary values are all likely."""
    scaled = rng.randrange(2**rng.randint(1, high.bit_length()))
    return min(high, max(low, rng.choice([low, high, high - 1, low + rng.randint(1, 9), scaled,
                                          scaled, scaled])))


def any_limit(rng, algorithm):
    period = any_scale(rng, 1000, 366 * DAY)
    count = any_scale(rng, 0, 10_000 if algorithm == SLIDING_LOG else MAX_AMOUNT)
    capacity = count
    if algorithm <= LEAKY_BUCKET and count > 0:
        capacity = any_scale(rng, 1, min(MAX_AMOUNT, count * CENTURY // period))
    return Limit(algorithm, count, capacity, period)


def any_cost(rng, limit):
    share = rng.randint(0, limit.capacity // rng.choice([1, 3, 20]) + 1)
    extreme = rng.choice([0, limit.capacity, limit.capacity + 1, MAX_AMOUNT])
    return min(MAX_AMOUNT, rng.choice([1, share, share, share, extreme]))


def any_pause(rng, now, limit):
    unit = limit.period // max(1, limit.count)
    to_window_end = limit.period - now % limit.period
    return rng.choice([0, 0, 1, unit, unit + 1, rng.randint(0, limit.period // 8),
                       rng.randint(0, limit.period // 8), to_window_end - 1, to_window_end,
                       rng.choice([limit.period, 2 * limit.period, 0, 0])])


def any_request(rng, now, limits, past):
    limit = rng.choice(limits)
    operation = rng.choice([TAKE] * 12 + [PEEK, PEEK, CHARGE, REFUND, REFUND, REFUND, RESET])
    if operation == TAKE and len(limits) > 1:
        chosen = rng.choices(limits, k=rng.randint(2, 4))
        return [Check(TAKE, each, rng.randrange(2), any_cost(rng, each)) for each in chosen]
    charged_at = rng.choice([ANY_TIME, rng.choice(past[-6:] or [now])])
    return [Check(operation, limit, 0, any_cost(rng, limit), charged_at)]


def make_timeline(rng, limits, make_request=any_request):
    """
    Returns the steps, the model's results for them, and the `edges`. An edge is the index of a step
    that retries a refused request 1 µs too early. The step after it retries exactly on time.
    """
    model, timeline, expected, edges = Model(), [], [], []

    def step(now, checks):
        timeline.append((now, checks))
        expected.append(model.run(now, checks))

    now = rng.choice([0, 1_800_000_000 * 10**6, LAST_TIME - 60 * limits[0].period])
    past = []
    while len(past) < 60 and now <= LAST_TIME:
        checks = make_request(rng, now, limits, past)
        step(now, checks)
        past.append(now)
        wait = max(verdict.retry_after for verdict in expected[-1])
        if 0 < wait != NEVER and now + wait <= LAST_TIME and rng.random() < 0.4:
            edges.append(len(timeline))
            step(now + wait - 1, checks)
            now += wait
            step(now, checks)
        now += any_pause(rng, now, rng.choice(limits))
    return timeline, expected, edges
