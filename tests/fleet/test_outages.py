"""What a node does while Redis is unreachable, hung or full, and after Redis recovers."""
import contextlib
import functools
import time

import grpc
import pytest
import redis

from harness.client import wait_until
from harness.envoy import Envoy, request
from harness.gateway import UNLIMITED
from harness.upstreams import SlowWay

RULES = """
    rules:
      - {name: local, key: given, limit: 5/hour}
      - {name: open, key: given, limit: 0/hour, on_failure: open}
      - {name: closed, match: {path: /closed}, limit: 5/hour, on_failure: closed}
      - {name: trial, limit: 5/hour, on_failure: closed, mode: shadow}
      - {name: day, key: given, quota: 100/year}
      - {name: strict, key: given, limit: 1/hour, ban: 1d}
"""


@pytest.mark.parametrize("kind", [
    "limit: 1/day, burst: 5", "limit: 5/366d, algorithm: fixed_window", "limit: 5/hour",
    "limit: 5/366d, algorithm: sliding_counter", "quota: 5/year", "in_flight: 5"])
def test_local_goes_on_from_the_usage_last_seen(fleet, server, kind):
    a, b = fleet(server, f"rules: [{{name: r, key: given, {kind}}}]", nodes=2)
    assert b.allowed(2, "r", "k") + a.allowed(1, "r", "k") == 3
    server.kill()
    assert (a.allowed(9, "r", "k"), b.allowed(9, "r", "k"), a.allowed(9, "r", "new")) == (2, 3, 5)


def test_bans_and_own_slots_carry_into_an_outage(fleet, server):
    node = fleet(server, RULES + "      - {name: slots, key: given, in_flight: 1}")
    assert node.allowed(2, "strict", "k") == 1
    lease = node.call("check", "slots", "k")["lease"]
    server.kill()
    assert node.call("peek", "strict", "k")["retry_after_ms"] > 86_000_000
    assert node.call("release", "slots", "k", lease=lease)["remaining"] == 1


def test_a_caller_keeps_its_slot_in_an_outage_and_a_reset_does_not_fail_open(fleet, server):
    node = fleet(server, """
        rules: [{name: slots, key: given, in_flight: 1},
                {name: lenient, key: given, limit: 1/hour, on_failure: open}]""")
    server.kill()
    assert node.call("renew", "slots", "a", lease="12345")["allowed"]
    assert node.post("/v1/reset", {"rule": "lenient", "key": "a"}).status == 503


def test_each_check_follows_its_own_on_failure(fleet, server):
    node = fleet(server, RULES)
    server.kill()
    assert node.call("check", "open", "k") == UNLIMITED
    assert node.request("/").status == 200
    for answer in node.request("/closed"), node.request("/v1/auth/closed", door="api"):
        assert (answer.status, answer["Retry-After"]) == (503, "1")
        assert answer.json()["error"] == "store_unavailable"
    with pytest.raises(redis.ResponseError, match="cannot be reached"):
        node.redis().execute_command("LG.CHECK", "closed", "k")
    local = {"rule": "local", "key": "k"}
    others = [{"rule": r, "key": "k"} for r in ("closed", "open")]
    assert node.post("/v1/check", {"checks": [local, others[0]]}).status == 503
    assert [node.post("/v1/check", {"checks": [local, others[1]]}).status for _ in range(6)] == (
        [200] * 5 + [429])
    assert node.log.count("is down") == 1


def test_envoy_hears_of_a_closed_store(fleet, server, tmp_path):
    (tmp_path / "d.yaml").write_text("domain: d\ndescriptors: [{key: k, rate_limit: {unit: day}}]")
    node = fleet(server, "grpc: {listen: 0, envoy_config: d.yaml}\nrules: [{name: a, limit: 1/s}]",
                 store="on_failure: closed")
    server.kill()
    assert node.post("/json", request("k=v")).status == 503
    with Envoy(node.ports["grpc"]) as envoy, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        envoy.send(request("k=v"))
    assert "cannot be reached" in node.admin("show", "a", "::1").stderr


def test_a_call_that_is_cancelled_while_redis_has_it_is_still_counted(fleet, server, tmp_path):
    (tmp_path / "d.yaml").write_text(
        "domain: d\ndescriptors: [{key: k, rate_limit: {unit: year, requests_per_unit: 9}}]")
    node = fleet(server, "grpc: {listen: 0, envoy_config: d.yaml}")
    with Envoy(node.ports["grpc"]) as envoy:
        envoy.health()
        with server.frozen():
            call = envoy.method.future(request("k=v"))
            envoy.health()
            call.cancel()
            envoy.health()
        assert envoy.send(request("k=v"))["statuses"][0]["limitRemaining"] == 7


def test_what_redis_never_heard_of_is_not_refunded_there(fleet, server, manual):
    node = fleet(server, f"gateway: {{listen: 0, upstream: '{manual.url}'}}\n"
                         "rules: [{name: a, limit: 5/hour, count_status: [401]}]")
    assert node.allowed(2, "a", "127.0.0.1") == 2
    server("CONFIG", "SET", "maxmemory", 1)
    with node.connect().ask() as client:
        upstream = manual.accept()
        server("CONFIG", "SET", "maxmemory", 0)
        node.await_log("is back")
        upstream.send("HTTP/1.1 204 X\r\n\r\n")
        assert client.read().status == 204
    assert node.call("peek", "a", "127.0.0.1")["remaining"] == 3


def test_a_frozen_redis_costs_one_wait_and_nothing_is_sent_twice(fleet, server):
    node = fleet(server, RULES, timeout="1s")
    assert node.allowed(2, "day", "k") == 2
    with server.frozen(), node.connect(door="api") as client:
        waits = []
        for _ in range(10):
            began = time.monotonic()
            answer = client.request("/v1/check", "POST", body='{"rule":"day","key":"k"}')
            assert answer.status == 200
            waits.append(time.monotonic() - began)
        assert [wait >= 1 for wait in waits] == [True] + [False] * 9
    node.await_log("is back")
    # Redis may or may not have run the call that timed out. The other nine were decided locally,
    # and each is charged to Redis exactly once.
    wait_until(lambda: node.call("peek", "day", "k")["remaining"] < 98)
    time.sleep(0.3)
    assert node.call("peek", "day", "k")["remaining"] in (88, 89)
    assert (node.log.count("is down"), node.log.count("is back")) == (1, 1)


@pytest.mark.parametrize("fault, cure, reason", [
    ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"),
    ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"),
    ("REPLICAOF 127.0.0.1 PORT", "REPLICAOF NO ONE", "READONLY")])
def test_quota_usage_is_charged_once_when_redis_is_well_again(fleet, server, manual, fault, cure,
                                                              reason):
    a, b = fleet(server, RULES, nodes=2)
    assert a.allowed(10, "day", "k") == 10
    server(*fault.replace("PORT", str(manual.port)).split())
    assert a.allowed(20, "day", "k") + b.allowed(5, "day", "k") + a.allowed(6, "local", "k") == 30
    a.call("refund", "day", "k", cost=2)
    assert reason in a.await_log("is down.*")[0]
    server(*cure.split())
    for node in a, b:
        node.await_log("is back")
    wait_until(lambda: b.call("peek", "day", "k")["remaining"] <= 67)
    time.sleep(0.3)
    assert [b.call("peek", rule, "k")["remaining"] for rule in ("day", "local")] == [67, 5]
    assert (a.log.count("is down"), a.log.count("is back")) == (1, 1)


def test_a_large_journal_arrives_whole(fleet, server):
    node = fleet(server, RULES, timeout="1s")
    server("CONFIG", "SET", "maxmemory", 1)
    pipeline = node.redis().pipeline(transaction=False)
    for key in range(30_000):
        pipeline.execute_command("LG.CHECK", "day", key)
    assert all(reply[0] for reply in pipeline.execute())
    server("CONFIG", "SET", "maxmemory", 0)
    wait_until(lambda: server("DBSIZE") >= 30_000, "the journal")
    assert node.log.count("is down") == 1


def test_a_redis_that_is_too_slow_stays_down(fleet, server, start_upstream):
    way = start_upstream(SlowWay, server.port)
    node = fleet(f"url: 'redis://127.0.0.1:{way.port}'", RULES, timeout="300ms")
    way.delay = 0.5
    for _ in range(20):
        node.call("check", "local", "k")
        time.sleep(0.1)
    assert (node.log.count("is down"), node.log.count("is back")) == (1, 0)
    way.delay = 0
    node.await_log("is back")


def test_a_node_starts_while_redis_is_down(fleet, server):
    server.kill()
    a, b = fleet(server, RULES, nodes=2, connects=False)
    assert a.allowed(6, "local", "k") == 5 and "Connection refused" in a.log
    server.start()
    for node in a, b:
        node.await_log("is back")
    assert a.allowed(3, "local", "j") + b.allowed(3, "local", "j") == 5


def test_early_requests_wait_for_the_first_connection(fleet, server):
    with server.frozen():
        node = fleet(server, RULES, connects=False)
        client = node.connect().ask("/closed")
        time.sleep(0.2)
    assert client.read()["X-RateLimit-Remaining"] == "4"
    with server.frozen():
        node = fleet(server, RULES, timeout="50ms", connects=False)
        assert node.request("/closed").status == 503


def test_something_that_is_not_redis(fleet, nginx):
    node = fleet(f"url: 'redis://127.0.0.1:{nginx.port}'", RULES, connects=False)
    assert node.allowed(6, "local", "k") == 5 and "is down" in node.log


def test_clients_may_hang_up_and_the_node_may_stop_while_redis_has_their_calls(fleet, server):
    node = fleet(server, RULES + "      - {name: slots, in_flight: 9}\n"
                                 "    timeouts: {drain: 100ms}")
    with server.frozen():
        clients = [node.connect().ask("/"),
                   node.connect(door="resp").send("CL.THROTTLE k 1 1 1\r\nPING\r\n" * 9)]
        for client in clients:
            client.await_being_read()
            client.reset()
    wait_until(lambda: len(server.counters()) == 2)
    wait_until(lambda: node.call("peek", "slots", "127.0.0.1")["remaining"] == 9)
    with server.frozen(), node.connect().ask("/") as web, node.connect(door="resp") as resp:
        web.await_being_read()
        resp.send("DEL k\r\n").await_being_read()
        node.stop()
    assert "cut off unfinished: 2" in node.log


def test_open_streams_take_their_slots_again_in_an_emptied_redis(fleet, server, manual):
    node = fleet(server, f"gateway: {{listen: 0, upstream: '{manual.url}'}}\n"
                         "rules: [{name: slots, key: global, in_flight: 3, lease: 2s}]")
    with contextlib.ExitStack() as streams:
        for _ in range(3):
            streams.enter_context(node.connect().ask())
            manual.accept()
        server.kill()
        server.start()
        wait_until(lambda: [len(server("GET", key)) for key in server.counters()] == [32 + 3 * 12],
                   "three slots in Redis")
        assert node.request("/").status == 429


@pytest.mark.parametrize("consistency", ["exact", "eventual"])
def test_the_journal_outlives_a_node_that_stops_during_the_outage(fleet, server, tmp_path,
                                                                  consistency):
    rules = "rules: [{name: day, key: given, quota: 100/year, consistency: %s}]"
    start = functools.partial(fleet, server, rules % consistency, store="state_file: state")
    node, other = start(), fleet(server, rules % "exact")
    server("CONFIG", "SET", "maxmemory", 1)
    assert node.call("check", "day", "k", cost=10)["allowed"]
    node.await_log("is down")
    assert node.metrics()["store_up"] == 0 < node.metrics()["store_errors_total"]
    assert node.allowed(20, "day", "k") == 20
    node.stop()
    start(connects=False).stop()
    server("CONFIG", "SET", "maxmemory", 0)
    for _ in range(2):
        node = start()
        wait_until(lambda: other.call("peek", "day", "k")["remaining"] < 100, "the journal")
        node.stop()
    assert other.call("peek", "day", "k")["remaining"] == 70
    assert not (tmp_path / "state.journal").exists()


def test_a_damaged_journal_is_named_and_not_charged(fleet, server, tmp_path):
    (tmp_path / "state.journal").write_bytes(b"LGJOURN\n" + bytes(200))
    node = fleet(server, RULES, store="state_file: state")
    assert "state.journal" in node.await_log("cannot send Redis.*")[0]
    assert node.call("peek", "day", "k")["remaining"] == 100
