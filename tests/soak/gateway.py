"""
A long run of all that the gateway does, at once: both versions of HTTP, overload, token streams,
changing customers, reloads, upgrades and faults of Redis. Start it with scripts/soak.
"""
import contextlib
import json
import math
import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import wait_until
from harness.gateway import DOORS
from harness.http2 import Http2Client
from harness.models import INPUT, OUTPUT, Models
from harness.records import customer_path, grant, send, totals
from harness.seed import seeded_random
from harness.upgrades import upgrading
from harness.upstreams import Scripted, response

SECONDS = int(os.environ["SOAK_SECONDS"])
CAP = 5 * SECONDS
POLICY = """
threads: 2
gateway:
  listen: 0
  upstream: demo
  require_customer: true
  routes:
    - {{match: {{path: /page}}, upstream: '{app}', capacity: 2, queue: {{wait: {wait}ms}}}}
    - {{match: {{path: /v1/**}}, upstream: '{models}'}}
store: {{memory: 2MiB, state_file: state, save_every: 2s, on_failure: closed, {store}}}
customers: {{visitor: {{keys: visitor}}, crawler: {{keys: crawler}}, writer: {{keys: writer}},
             capped: {{keys: capped}}}}
rules:
  - {{name: pages, match: {{path: /page}}, key: customer, quota: 1000000000/year}}
  - {{name: tokens, match: {{path: /v1/**}}, key: customer, quota: 100000000000/year, cost: tokens}}
  - {{name: capped, match: {{path: /capped}}, key: customer, quota: {cap}/year}}
  - {{name: calls, match: {{path: /call}}, key: customer, quota: 1000000000/year}}
"""
CHAT = json.dumps({"model": "small", "stream": True, "max_tokens": 500,
                   "messages": [{"role": "user", "content": "Hello"}]}).encode()


def outcome(answer):
    return "served" if answer.status == 200 else json.loads(answer.body)["error"]


class Clients:
    """Each step returns a customer, a rule and how each of its requests ended."""

    def __init__(self, node):
        self.node, self.ends, self.serial = node, threading.Event(), 0
        self.upgraded_at, self.repeats_grants = 0, False

    def repeat(self, step, pause):
        chance, counts = seeded_random(step.__name__), Counter()
        while not self.ends.wait(pause):
            customer, rule, outcomes = step(chance)
            counts.update((customer, rule, each) for each in outcomes)
        return counts

    def over_http2(self, key, path, count, body=None):
        with Http2Client(self.node) as client:
            streams = [client.begin(path, "POST" if body else "GET", {"x-api-key": key},
                                    end=not body, flush=False) for _ in range(count)]
            for stream in streams if body else []:
                client.state.send_data(stream, body, end_stream=True)
            client.flush()
            return [outcome(client.response(stream)) for stream in streams]

    def over_either(self, chance, key, path, body=None):
        if chance.random() < 0.5:
            return self.over_http2(key, path, 3, body)
        return [outcome(self.node.request(path, "POST" if body else "GET", {"X-Api-Key": key},
                                          body))]

    def visit(self, chance):
        return "visitor", "pages", self.over_either(chance, "visitor", "/page")

    def crawl(self, _):
        return "crawler", "pages", self.over_http2("crawler", "/page", 60)

    def write(self, chance):
        return "writer", "tokens", self.over_either(chance, "writer", "/v1/chat/completions", CHAT)

    def use_up(self, chance):
        return "capped", "capped", self.over_either(chance, "capped", "/capped")

    def change_customer(self, chance):
        """Gives a customer a new key, uses that at once, and perhaps removes the customer."""
        self.serial += 1
        name, key, outcomes = f"changing-{self.serial % 20}", f"key-{self.serial}", []
        began = time.monotonic()
        # An upgrade closes a connection to the admin listener that has not sent its request yet.
        with contextlib.suppress(EOFError, ConnectionError):
            if send(self.node, "PUT", customer_path(name), {"keys": key}).status == 200:
                outcomes = self.over_either(chance, key, "/call")
                # Only in an upgrade can the change and the request go to different processes.
                assert "unauthorized" not in outcomes or began < self.upgraded_at + 1
                payment = name if self.repeats_grants else key
                assert grant(self.node, "calls", name, 5, id=payment).status in (200, 503)
            if chance.random() < 0.3:
                assert send(self.node, "DELETE", customer_path(name)).status in (200, 404, 503)
        return name, "calls", outcomes


def expected_usage(counts):
    """A request that found no room was admitted, but costs nothing."""
    return {(customer, rule): (
        counts[customer, rule, "served"] + counts[customer, rule, "overloaded"],
        counts[customer, rule, "rate_limit_exceeded"],
        counts[customer, rule, "served"] * (INPUT + OUTPUT if rule == "tokens" else 1))
        for customer, rule, _ in counts}


def answer_page(_):
    time.sleep(0.02)
    return response()


@pytest.mark.parametrize("kind", ["memory", "redis"])
def test_soak(launch, start_upstream, own_redis, policy_path, kind):
    app, models = start_upstream(Scripted, answer_page), start_upstream(Models)
    rng = seeded_random()
    store = ("records: lifeguard.db" if kind == "memory" else
             f"records: redis, redis: {{url: '{own_redis.url}'}}")

    def write_policy():
        policy_path.write_text(DOORS + POLICY.format(app=app.url, models=models.url, store=store,
                                                     cap=CAP, wait=rng.randint(300, 400)))

    def run_for(seconds):
        for _ in range(seconds):
            write_policy()
            assert "reloaded" in node.reload()
            time.sleep(1)

    write_policy()
    node = launch(policy_path)
    clients, memory, descriptors, upgrades = Clients(node), [], [], 0
    with upgrading() as upgrade, ThreadPoolExecutor(5) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(clients.ends.set)
        running = [pool.submit(clients.repeat, step, pause) for step, pause in [
            (clients.visit, 0.05), (clients.crawl, 0), (clients.write, 0.01),
            (clients.use_up, 0.1), (clients.change_customer, 0.05)]]
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < SECONDS:
            run_for(3)
            # A new process would hide a leak, so the second half has no upgrades.
            if elapsed < SECONDS / 2:
                wait_until(lambda: node.metrics()["store_up"], "Redis, which an upgrade needs")
                clients.upgraded_at = math.inf
                upgrade(node)
                clients.upgraded_at = time.monotonic()
                upgrades += 1
            else:
                # With Redis a node remembers 50,000 grants, which would look like a leak.
                clients.repeats_grants = True
                memory.append(node.memory() / 2**20)
                descriptors.append(node.descriptors())
            with own_redis.frozen():
                run_for(1)
            run_for(2)
            own_redis.kill()
            run_for(1)
            own_redis.start()
        clients.ends.set()
        counts = sum((each.result() for each in running), Counter())
        ended = Counter()
        for (customer, _, how), count in counts.items():
            ended[customer.partition("-")[0], how] += count
        print(f"{kind}: {upgrades} upgrades; {sorted(ended.items())}")
        del ended["changing", "unauthorized"]
        assert {how for _, how in ended} <= {"served", "overloaded", "rate_limit_exceeded",
                                             *["store_unavailable"] * (kind == "redis")}
        assert ended["crawler", "overloaded"] > 100 * ended["visitor", "overloaded"]
        # Redis may have counted a request whose answer came too late.
        assert CAP - ended["capped", "store_unavailable"] <= ended["capped", "served"] <= CAP
        assert ended["capped", "rate_limit_exceeded"] > 0

        expected = {key: sums for key, sums in expected_usage(counts).items() if any(sums)}
        with contextlib.suppress(AssertionError):
            wait_until(lambda: node.get("/v1/usage").status == 200 and totals(node) == expected)
        assert totals(node) == expected
        for name, samples, slack in ("MiB", memory, 1), ("descriptors", descriptors, 8):
            third, last = (statistics.median(half) for half in (samples[:len(samples) // 2],
                                                                samples[len(samples) // 2:]))
            print(f"{kind}: {third:.1f} {name} in the third quarter, {last:.1f} in the last")
            assert last < third + slack
