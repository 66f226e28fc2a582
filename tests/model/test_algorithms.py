"""
Random sequences of timed requests, called timelines, must get the same results from the memory
store, the file store and the Redis script as from the reference model in model.py.
"""
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.seed import run_seed, seeded_random
from model.model import (ANY_TIME, CHARGE, DAY, LEAKY_BUCKET, MAX_AMOUNT, NEVER, PEEK, REFUND,
                         RESET, SLIDING_LOG, TAKE, Check, Limit, Verdict)
from model.timelines import ALGORITHMS, any_cost, any_limit, any_pause, any_scale, make_timeline

QUOTA, IN_FLIGHT = 5, 6
RELEASE, RENEW, BAN, UNBAN, HOLD, BLOCK, CLEAR, RESERVE, CANCEL = 4, 5, *range(7, 14)


@pytest.fixture(params=["memory", "file", "redis"])
def store(request, shared_redis, tmp_path):
    return {"memory": None, "file": tmp_path / "limits", "redis": shared_redis}[request.param]


def arguments_for(store, *old_script):
    if isinstance(store, Path):
        store.unlink(missing_ok=True)
        return [store]
    return [str(store.port), store.new_prefix(), *old_script] if store else []


def run_in_store(timeline, store, *old_script):
    lines = []
    for now, checks in timeline:
        numbers = [now, len(checks)]
        for check in checks:
            numbers += [check.operation, *check.limit, *check[2:]]
        lines.append(" ".join(map(str, numbers)) + "\n")
    arguments = arguments_for(store, *old_script)
    output = subprocess.run([BUILD / "tests/timeline", *arguments], input="".join(lines), text=True,
                            stdout=subprocess.PIPE, check=True, timeout=60).stdout
    seed_line, *results = output.splitlines()
    assert seed_line == f"LIFEGUARD_SEED={int(run_seed())}"
    rows = [list(map(int, line.split())) for line in results]
    assert len(rows) == len(timeline)
    return [[Verdict(*row[i:i + 6]) for i in range(0, len(row), 6)] for row in rows]


def compare(rng, limits, store):
    timeline, expected, edges = make_timeline(rng, limits)
    answers = run_in_store(timeline, store)
    for index, (got, wanted) in enumerate(zip(answers, expected)):
        assert got == wanted, f"step {index} of {timeline[:index + 1]}"
    for index in edges:
        assert not all(verdict.allowed for verdict in answers[index]), "passed 1 µs early"
        assert all(verdict.allowed for verdict in answers[index + 1]), "refused at retry after"
    return len(edges)


@pytest.mark.parametrize("algorithm", range(5), ids=ALGORITHMS)
def test_one_limit_agrees_with_the_model_and_retry_after_is_exact(algorithm, store):
    rng = seeded_random()
    assert sum(compare(rng, [any_limit(rng, algorithm)], store) for _ in range(100)) > 100


def test_several_limits_pass_all_or_spend_from_none(store):
    rng = seeded_random()
    edges = 0
    for _ in range(80):
        limits = [any_limit(rng, algorithm) for algorithm in rng.sample(range(5), 3)]
        edges += compare(rng, limits, store)
    assert edges > 40


def test_a_log_charged_far_beyond_its_room_still_gives_exact_waits(store):
    limit = Limit(SLIDING_LOG, 10_000, 10_000, 10**6)
    timeline = [(now, [Check(CHARGE, limit, 0, 1)]) for now in range(20_000)]
    timeline.append((20_000, [Check(TAKE, limit, 0, 1)]))
    assert run_in_store(timeline, store)[-1] == [Verdict(False, 0, 990_000, 999_999, 0, 20_000)]


def test_a_refund_of_nothing_lifts_no_ban(store):
    limit = Limit(SLIDING_LOG, 1, 1, 10**6)
    timeline = [(0, [Check(CHARGE, limit, 0, 2, ban=DAY)]),
                (0, [Check(REFUND, limit, 0, 0, ANY_TIME, ban=DAY)])]
    assert run_in_store(timeline, store)[-1][0].reset_after == DAY


@pytest.mark.parametrize("old_script", [[], [ROOT / "tests/fixtures/1.0.0/script.lua"]],
                         ids=["alone", "beside 1.0"])
@pytest.mark.parametrize("algorithm", [*range(5), QUOTA, IN_FLIGHT])
def test_long_and_shared_counters_agree_with_memory(shared_redis, algorithm, old_script):
    """The two scripts take turns on one counter, which fills, expires and is refused."""
    rng, now, timeline = seeded_random(), 1_800_000_000 * 10**6, []
    limit = Limit(algorithm, 900, 900, DAY if algorithm == QUOTA else 10**6)
    rare = [PEEK, RELEASE, RENEW] if algorithm == IN_FLIGHT else [PEEK, CHARGE, REFUND]
    if old_script and algorithm == LEAKY_BUCKET:
        rare.remove(REFUND)  # The old script gave back turns that others were queued behind.
    for step in range(4000):
        now += rng.choice([0, rng.randrange(1800), rng.randrange(1800)]) + (step == 3000) * 300_000
        operation = TAKE if rng.random() < 0.9 else rng.choice(rare)
        lease = step + 1 if operation == TAKE else max(1, step - rng.randrange(1200))
        costs = [1] if algorithm == IN_FLIGHT else [1] * 50 + [2, 200 * (operation == PEEK)]
        timeline.append((now, [Check(operation, limit, 0, rng.choice(costs),
                                     now - rng.randrange(10**6), 0, 0, lease)]))
    verdicts = run_in_store(timeline, None)
    answers = run_in_store(timeline, shared_redis, *old_script)
    for (_, [check]), [got], [wanted] in zip(timeline, answers, verdicts):
        if old_script and check.operation == RENEW:  # It does not say whether the lease was held.
            got = got._replace(allowed=wanted.allowed, retry_after=wanted.retry_after)
        assert got == wanted
    assert any(not verdict.allowed for [verdict] in verdicts)


def any_check(rng, now, limit, bans):
    """
    Returns a random check that may use features that the model lacks: quotas, in-flight limits,
    bans, shadow mode and a maximum delay.
    """
    client, shadow, ban = rng.randrange(2), int(rng.random() < 0.2), bans[limit]
    if limit.algorithm == IN_FLIGHT:
        operation = rng.choice([TAKE] * 6 + [PEEK, RELEASE, RELEASE, RENEW, RESET])
        lease = rng.choice([1, 2, 256, 2**32, 2**40 - 1])
        return Check(operation, limit, client, 1, 0, shadow, ban, lease)
    operation = rng.choice([TAKE] * 20 + [PEEK, CHARGE, CHARGE, REFUND, REFUND, RESET, BAN, UNBAN,
                                          HOLD, BLOCK, CLEAR])
    if operation in (HOLD, BLOCK):
        return Check(operation, limit, client, 0, 0, shadow, rng.randrange(1, DAY), 0)
    charged_at = rng.choice([ANY_TIME, now - rng.randrange(2 * limit.period)])
    return Check(operation, limit, client, any_cost(rng, limit), charged_at, shadow,
                 ban or (operation == BAN) * limit.period, 0, rng.choice([NEVER, limit.period]))


@pytest.mark.parametrize("store", ["file", "redis"], indirect=True)
def test_the_stores_agree_on_reservations(store):
    rng, delayed = seeded_random(), 0
    for _ in range(100):
        limits = [any_limit(rng, algorithm) for algorithm in rng.sample(range(5), 2)]
        furthest = min(30 * DAY, *(30 * limit.period for limit in limits))
        now, timeline = 1_800_000_000 * 10**6, []
        for _ in range(80):
            operation = rng.choice([RESERVE] * 6 + [TAKE, TAKE, CANCEL, CANCEL, REFUND, CHARGE])
            at, max_delay = now + rng.randrange(furthest // 8), rng.randrange(furthest)
            timeline.append((now, [
                Check(operation, limit, 0, any_cost(rng, limit), at,
                      max_delay=max_delay if operation == RESERVE else NEVER)
                for limit in rng.sample(limits, rng.randint(1, 2))]))
            now += any_pause(rng, now, rng.choice(limits)) * rng.randrange(2)
        for index, (got, wanted) in enumerate(zip(run_in_store(timeline, store),
                                                  run_in_store(timeline, None))):
            assert got == wanted, f"step {index} of {timeline[:index + 1]}"
            delayed += got[0].delay > 0
    assert delayed > 200


@pytest.mark.parametrize("store", ["file", "redis"], indirect=True)
def test_the_stores_agree_on_everything_else(store):
    rng, refusals = seeded_random(), 0
    for _ in range(150):
        limits = [any_limit(rng, rng.randrange(5)), Limit(IN_FLIGHT, 3, 3, rng.randint(1000, DAY)),
                  Limit(QUOTA, *[any_scale(rng, 0, MAX_AMOUNT)] * 2, DAY)]
        bans = {limit: rng.choice([0, 0, 1000, limit.period]) for limit in limits}
        now, timeline = 1_800_000_000 * 10**6, []
        for _ in range(80):
            checks = [any_check(rng, now, rng.choice(limits), bans)
                      for _ in range(rng.randint(1, 3))]
            timeline.append((now, [check._replace(operation=TAKE) for check in checks]
                             if len(checks) > 1 else checks))
            now += any_pause(rng, now, rng.choice(limits[:1] * 8 + limits))
        for index, (got, wanted) in enumerate(zip(run_in_store(timeline, store),
                                                  run_in_store(timeline, None))):
            assert got == wanted, f"step {index} of {timeline[:index + 1]}"
            refusals += not all(verdict.allowed for verdict in got)
    assert 2000 < refusals < 10_000


@pytest.mark.parametrize("algorithm", range(5), ids=ALGORITHMS)
def test_a_step_back_of_the_clock_keeps_the_usage_and_locks_nobody_out(algorithm, store):
    limit, now = Limit(algorithm, 10, 10, 10**7), 1_800_000_000 * 10**6
    take = [Check(TAKE, limit, 0, 3)]
    answers = run_in_store([(now, take), (now - 999_999, take), (now - 2 * DAY, take),
                            (now - 2 * DAY + 2 * 10**7, take)], store)
    assert [verdict.remaining for verdict, in answers] == [7, 4, 1, 7]
