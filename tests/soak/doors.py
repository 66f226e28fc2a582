"""
A long run of traffic at every door, with floods and faults, against a node with the memory store
and one with Redis. Start it with scripts/soak.
"""
import contextlib
import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import redis

from harness.client import encode_request, wait_until
from harness.envoy import Envoy, request
from harness.floods import flood, flood_grpc
from harness.gateway import DOORS
from harness.redis_servers import Redis
from harness.seed import seeded_random
from harness.upstreams import Scripted, reserve_port, response

SECONDS = int(os.environ["SOAK_SECONDS"])
RATE, BURST, SLOTS = 20, 50, 1000
METER = f"key: global, limit: {RATE}/s, burst: {BURST}"
POLICY = """
grpc: {{listen: 0, envoy_config: envoy.yaml}}
gateway: {{listen: 0, upstream: '{upstream}'}}
decision_log: {{file: /dev/null}}
store: {{memory: 2MiB, state_file: {name}.state, save_every: 2s{redis}}}
rules:
  - {{name: closed, match: {{path: /closed}}, {meter}, on_failure: closed}}
  - {{name: local, match: {{path: /local}}, {meter}}}
  - {{name: piped, key: given, limit: 1/day, burst: 50, on_failure: closed}}
  - {{name: log, key: given, limit: 10000/hour, algorithm: sliding_log, on_failure: closed}}
  - {{name: eventual, key: given, quota: 50/year, consistency: eventual}}
  - {{name: slots, match: {{path: /other/**}}, key: global, in_flight: {slots}, lease: {lease}}}
  - {{name: queue, match: {{path: /other/queue}}, limit: 50/s, burst: 5, algorithm: leaky_bucket}}
  - {{name: login, match: {{path: /other/**}}, key: 'body:user', limit: {count}/s, ban: 1s,
     count_status: 200}}
"""
JSON = {"Content-Type": "application/json"}


def answer(asked):
    time.sleep(0.02 * asked.target.endswith("slow"))
    return response(body="x" * (300_000 if asked.target.endswith("large") else 5))


class Traffic:
    """
    The clients of one node. They count the requests that the rules `closed` and `local` admit.
    """

    def __init__(self, node, ends):
        self.node, self.ends = node, ends

    def repeat(self, step):
        chance, counts = seeded_random(step.__name__), Counter()
        with self.node.redis() as commands, Envoy(self.node.ports["grpc"]) as envoy:
            while not self.ends.wait(0.001):
                counts.update(["requests", step(chance, commands, envoy)])
        return counts

    def metered(self, chance, commands, _):
        rule, door = chance.choice(["closed", "local"]), chance.randrange(4)
        if door == 3:
            try:
                return commands.execute_command("LG.CHECK", rule)[0] and rule
            except redis.ResponseError as error:
                assert "TRYAGAIN" in str(error) or "cannot be reached" in str(error)
                return None
        status = (self.node.request(f"/{rule}") if door == 0 else
                  self.node.request(f"/v1/auth/{rule}", door="api") if door == 1 else
                  self.node.post("/v1/check", {"rule": rule})).status
        assert status in (200, 429, 502, 503)
        return status in (200, 502) and rule

    def new_keys(self, chance, commands, envoy):
        pipeline = commands.pipeline(transaction=False)
        for _ in range(20):
            pipeline.execute_command("CL.THROTTLE", chance.random(), 1, 1, 5)
        pipeline.execute()
        with contextlib.suppress(grpc.RpcError):
            envoy.send(request(f"user={chance.randrange(500)}"))
        assert self.node.get(chance.choice(["/metrics", "/v1/status", "/readyz"])).status == 200

    def hanging_up(self, chance, *_):
        door = chance.choice(["gateway"] * 4 + ["api", "resp", "grpc", "admin"])
        data = {"resp": b"CL.THROTTLE k 1 1 1\r\n" * 9, "grpc": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                }.get(door) or encode_request(
            "/v1/check" if door == "api" else "/other/" + chance.choice(["queue", "slow", "large"]),
            "POST", JSON, '{"user": %d}' % chance.randrange(20))
        client = self.node.connect(door=door)
        client.send(data[:chance.choice([None, None, chance.randrange(len(data))])])
        time.sleep(chance.choice([0, 0, 0.005, 0.03]))
        chance.choice([client.close, client.reset])()


def test_soak(launch, tmp_path):
    (tmp_path / "envoy.yaml").write_text(
        "domain: d\ndescriptors: [{key: user, rate_limit: {unit: second, requests_per_unit: 1}}]")
    server, holder = Redis(tmp_path), reserve_port()
    port = holder.getsockname()[1]
    app = Scripted(answer, port=port)
    rng = seeded_random()

    def write_policy(name):
        # The memory node has a long lease, so that a leaked slot is still missing at the end. The
        # Redis node needs a short one, because an outage can lose a release.
        (tmp_path / name).write_text(DOORS + POLICY.format(
            name=name, upstream=app.url, meter=METER, slots=SLOTS, count=rng.randint(2, 9),
            redis=f", redis: {{url: '{server.url}'}}" if name == "redis" else "",
            lease="5s" if name == "redis" else "1h"))
        return tmp_path / name

    def run_for(seconds):
        for _ in range(seconds):
            for name, node in nodes.items():
                write_policy(name)
                assert "reloaded" in node.reload()
            time.sleep(1)

    def flood_redis():
        """Redis is well and has just been emptied, so it must admit exactly the limits."""
        node, errors = nodes["redis"], nodes["redis"].metrics()["store_errors_total"]
        round_id = len(samples["redis"])
        keys = [f"{round_id}-{key}" for key in range(200)]
        results = [flood([node], "resp", "piped", keys * 5, 30),
                   flood([node], "api", "log", [round_id] * 100, 120),
                   flood([node], "resp", "eventual", keys[:20] * 10, 10)]
        assert results == [{200: 10_000, 429: 20_000}, {200: 10_000, 429: 2000},
                           {200: 1000, 429: 1000}]
        flood_grpc([node], tmp_path, "user=flood", 20_000)
        assert node.metrics()["store_errors_total"] == errors

    nodes = {name: launch(write_policy(name)) for name in ("memory", "redis")}
    nodes["redis"].await_log("connected to Redis")
    # Each thread opens its connection for exchanges when it first needs one.
    flood([nodes["redis"]], "resp", "eventual", range(2000), 8)
    time.sleep(1)
    at_rest = {name: node.descriptors() for name, node in nodes.items()}
    samples = {name: [] for name in nodes}
    ends, began = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(8) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(ends.set)
        clients = {name: [pool.submit(traffic.repeat, step) for step in (
            traffic.metered, traffic.new_keys, traffic.hanging_up)]
            for name, traffic in ((name, Traffic(node, ends)) for name, node in nodes.items())}
        while time.monotonic() - began < SECONDS:
            run_for(2)
            app.stop()
            run_for(1)
            app = Scripted(answer, port=port)
            run_for(2)
            with server.frozen():
                run_for(1)
            run_for(2)
            server.kill()
            run_for(1)
            server.start()
            run_for(2)
            flood_redis()
            # A reload returns free memory to the system, which leaves what the node has kept.
            run_for(1)
            for name, node in nodes.items():
                samples[name].append(node.memory() / 2**20)
    elapsed, rounds = time.monotonic() - began, len(samples["memory"])

    for name, node in nodes.items():
        counts = sum((client.result() for client in clients[name]), Counter())
        # Each restart of Redis loses the usage, which allows one more burst. Under `local`, each of
        # a round's two outages can allow one more burst on the node and one more in Redis.
        bursts = {"closed": 1 + rounds, "local": 1 + 4 * rounds} if name == "redis" else {}
        for rule in "closed", "local":
            bound = int(RATE * elapsed) + BURST * bursts.get(rule, 1)
            print(f"{name}, {rule}: admitted {counts[rule]:,}, of at most {bound:,}")
            assert RATE * elapsed / 2 < counts[rule] <= bound
        wait_until(lambda: node.call("peek", "slots")["remaining"] == SLOTS, "the slots")
        wait_until(lambda: node.descriptors() <= at_rest[name], "the descriptors")
        # The spare buffers and the lists of top clients take minutes to reach their bounds.
        third, last = (statistics.median(samples[name][rounds * i // 4:rounds * (i + 1) // 4])
                       for i in (2, 3))
        decided = sum(value for key, value in node.metrics().items() if key.startswith("requests"))
        print(f"{name}: {decided:,.0f} decisions, {rounds} rounds of faults; {third:.1f} MiB in "
              f"the third quarter, {last:.1f} in the last; {node.descriptors()} descriptors")
        assert last < third + 1.5
    app.stop()
    server.stop()
