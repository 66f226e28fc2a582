"""The model's timelines give the model's results through both packages, in each store."""
import hashlib
import json
import math
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.seed import seeded_random
from model.model import ANY_TIME, CHARGE, LEAKY_BUCKET, NEVER, PEEK, REFUND, RESET, TAKE, Check
from model.timelines import ALGORITHMS, any_cost, any_limit, make_timeline

pytestmark = [pytest.mark.bindings, pytest.mark.parametrize("store", ["memory", "file", "redis"])]

CALLS = {TAKE: "take", PEEK: "peek", CHARGE: "charge", REFUND: "refund", RESET: "reset"}
# This goes before the script. Its time is then the key `now`, and keys expire on that clock.
SIMULATED_CLOCK = """
local real = redis
local seconds, micros = real.call('GET', 'now'):match('(%d+) (%d+)')
for _, key in ipairs(KEYS) do
  if (real.call('GET', key .. 'until') or 0) * 1000 <= seconds * 1e6 + micros then
    real.call('DEL', key)
  end
end
local redis = {pcall = real.pcall, acl_check_cmd = real.acl_check_cmd,
               call = function(name, key, ...)
  local a = {...}
  if name == 'TIME' then return {seconds, micros} end
  if name == 'SET' then return real.call('MSET', key, a[1], key .. 'until', a[3]) end
  if name == 'PEXPIREAT' then return real.call('SET', key .. 'until', a[1]) end
  return real.call(name, key, ...)
end}
"""


def describe(limit):
    return {"rate": f"{limit.count}/{limit.period // 1000}ms",
            "algorithm": ALGORITHMS[limit.algorithm],
            "burst": limit.capacity if limit.algorithm <= LEAKY_BUCKET else 0}


def make_cases():
    """Each case has limits, and steps that use all of them, with the model's verdicts."""
    rng = seeded_random()
    for algorithms in [[each] for each in range(5)] * 8 + [rng.sample(range(5), 3)
                                                           for _ in range(10)]:
        limits = [any_limit(rng, algorithm) for algorithm in algorithms]
        # A period is written in whole milliseconds.
        limits = [each._replace(period=each.period // 1000 * 1000) for each in limits]
        timeline, expected, _ = make_timeline(rng, limits, any_request_of_all)
        yield {"limits": [describe(each) for each in limits], "expected": expected, "steps": [
            {"now": now, "call": CALLS[checks[0].operation],
             "keys": [str(check.client) for check in checks],
             "costs": [check.cost for check in checks],
             "chargedAt": None if checks[0].charged_at == ANY_TIME else checks[0].charged_at}
            for now, checks in timeline]}


def any_request_of_all(rng, now, limits, past):
    operation = rng.choice([TAKE] * 12 + [PEEK, PEEK, CHARGE, REFUND, REFUND, REFUND, RESET])
    charged_at = rng.choice([ANY_TIME, rng.choice(past[-6:] or [now])])
    return [Check(operation, limit, rng.randrange(len(limits)), any_cost(rng, limit), charged_at)
            for limit in limits]


def compare(cases, answers):
    assert len(answers) == len(cases)
    for case, results in zip(cases, answers):
        wanted = [[[bool(each.allowed), each.remaining,
                    None if each.retry_after == NEVER else each.retry_after / 1e6,
                    each.reset_after / 1e6, each.delay / 1e6, each.at] for each in verdicts]
                  for verdicts in case["expected"]]
        assert results == wanted, case


def test_python(package, server, tmp_path, monkeypatch, store):
    from lifeguard_limiter import _redis
    script = SIMULATED_CLOCK + _redis.SCRIPT
    monkeypatch.setattr(_redis, "SCRIPT", script)
    monkeypatch.setattr(_redis, "DIGEST", hashlib.sha1(script.encode()).hexdigest())
    cases, answers, now = list(make_cases()), [], [0]
    for index, case in enumerate(cases):
        limiter = package.Limiter(
            [package.Limit(**each) for each in case["limits"]], name=str(index), size=1 << 20,
            store={"memory": None, "file": tmp_path / str(index), "redis": server.client}[store],
            clock=lambda: now[0], timeout=10)
        answers.append([])
        for step in case["steps"]:
            now[0] = step["now"]
            if store == "redis":
                server("SET", "now", "%d %d" % divmod(now[0], 10**6))
            arguments = [step["keys"]] + [step["costs"]] * (step["call"] != "reset")
            if step["call"] == "refund" and step["chargedAt"] is not None:
                arguments.append(SimpleNamespace(allowed=True, fallback=None, delay=0,
                                                 at_us=step["chargedAt"]))
            answers[-1].append([
                [each.allowed, each.remaining, None if each.retry_after == math.inf else
                 each.retry_after, each.reset_after, each.delay, each.at_us]
                for each in getattr(limiter, step["call"])(*arguments).results])
    compare(cases, answers)


def test_node(env, server, store):
    cases = list(make_cases())
    given = {"cases": cases, "store": store, "port": server.port, "clock": SIMULATED_CLOCK}
    output = subprocess.run(["node", Path(__file__).with_name("timelines.js")], env=env, check=True,
                            input=json.dumps(given), text=True, stdout=subprocess.PIPE, timeout=60)
    compare(cases, json.loads(output.stdout))
