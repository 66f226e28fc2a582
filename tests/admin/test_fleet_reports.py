"""What one node shows of the whole fleet, with records in Redis."""
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import wait_until
from harness.records import keyed
from harness.redis_servers import Redis
from harness.reports import (act, ban_many, banned, check_many, counters, listed, name_of, report,
                             search)

RULES = """
    rules:
      - {name: calls, key: given, limit: 1/hour, ban: 1h}
      - {name: roomy, key: given, quota: 10/month}
      - {name: keyed, key: 'header:X-Api-Key', quota: 1/month}
"""
FOURTEEN = [f"client-{number:02}" for number in range(14)]


@pytest.fixture
def pair(start_node, fleet_store):
    return [start_node(fleet_store, RULES) for _ in "ab"]


def shared(server, prefix="lg"):
    return f"redis: {{url: '{server.url}', prefix: {prefix}, timeout: 10s}}, records: redis"


def await_nodes(node, count):
    wait_until(lambda: len(report(node, "nodes")["nodes"]) == count, f"{count} nodes")


@pytest.mark.threaded
def test_every_node_lists_the_same_bans(pair, start_node, fleet_store):
    a, b = pair
    ban_many(a, "calls", FOURTEEN[:7])
    for key in FOURTEEN[7:]:
        act(b, "ban", "calls", key, reason="spam")
    wait_until(lambda: banned(a) == banned(b) == FOURTEEN)
    assert banned(start_node(fleet_store, RULES), q="spam") == FOURTEEN[7:]
    act(b, "unban", "calls", FOURTEEN[0])
    assert banned(a) == FOURTEEN[1:]
    assert len(a.admin("bans", "--fleet").stdout.splitlines()) == 14
    wait_until(lambda: ("unban", name_of(b)) in listed(a, "changes", "kind", "node"))


def test_a_ban_under_cl_throttle_can_be_lifted_on_another_node(pair):
    a, b = pair
    a.redis().execute_command("CL.THROTTLE", "k", 6, 1, 3600)
    act(a, "ban", "CL.THROTTLE", "k")
    wait_until(lambda: banned(b) == ["k"])
    assert act(b, "unban", "CL.THROTTLE", "k")["changed"] and banned(a) == []


def test_without_records_a_lifted_ban_still_leaves_every_list(start_node, fleet_store):
    a, b = [start_node(fleet_store.replace(", records: redis", ""), RULES) for _ in "ab"]
    ban_many(a, "calls", ["k"])
    assert "this node has seen" in report(b, "bans")["hint"] and banned(a) == ["k"]
    act(b, "unban", "calls", "k")
    assert banned(a) == []
    result = a.admin("top", "--fleet")
    assert result.returncode == 1 and "store.records" in result.stderr


def test_nodes_with_their_own_counters_keep_their_own_bans(start_node, shared_redis):
    records = f"records: {{url: '{shared_redis.url}', prefix: {shared_redis.new_prefix()}}}"
    a, b = [start_node(records, RULES) for _ in "ab"]
    ban_many(a, "calls", ["k"])
    wait_until(lambda: listed(b, "bans", "key", "node", fleet=1) == [("k", name_of(a))])
    assert (banned(b), banned(a)) == ([], ["k"])


@pytest.mark.threaded
def test_counts_add_up_over_the_fleet_or_are_one_nodes(pair):
    a, b = pair
    check_many(a, "roomy", ["k"] * 6 + ["other"])
    check_many(b, "roomy", ["k"] * 7)
    wait_until(lambda: listed(a, "top", "key", "allowed", "refused", by="allowed", fleet=1) == [
        ("k", 10, 3), ("other", 1, 0)])
    assert listed(a, "top", "refused") == [] and listed(a, "top", "refused", fleet=1) == [(3,)]
    assert listed(a, "top", "key", "allowed", by="allowed", node=name_of(b)) == [("k", 4)]
    assert listed(a, "rules", "allowed", "refused", q="roomy", fleet=1) == [(11, 3)]
    wait_until(lambda: sum(second["allowed"] + second["refused"] for second
                           in report(a, "traffic", fleet=1)["history"]) == 14)
    assert "Refused by the fleet" in a.admin("top", "--fleet").stdout
    act(a, "reset", "roomy", "k")
    assert listed(a, "top", "key", by="quota", fleet=1) == [("other",)]
    assert "No node of that name" in report(a, "top", node="gone:1")["warning"]


@pytest.mark.threaded
def test_the_lists_of_a_node_with_thousands_of_clients_are_renewed(pair):
    a, b = pair
    check_many(b, "roomy", range(3000))
    for key, count in ("first", 5), ("second", 9):
        check_many(b, "roomy", [key] * count)
        wait_until(lambda key=key, count=count: listed(
            a, "top", "key", "used", by="quota", fleet=1, limit=1) == [(key, count)])


@pytest.mark.threaded
def test_reports_are_made_during_traffic_and_reloads(start_node, fleet_store, app):
    a, b = [start_node(fleet_store, RULES, app, gateway="capacity: 2") for _ in "ab"]

    def send_traffic(node, prefix):
        for number in range(30):
            ban_many(node, "calls", (f"{prefix}-{number}-{each}" for each in range(10)))
            node.statuses(2, **keyed(f"{prefix}-{number}"))

    with ThreadPoolExecutor() as threads:
        senders = [threads.submit(send_traffic, *each) for each in zip([a, a, b], "xyz")]
        while not all(sender.done() for sender in senders):
            a.connect(door="admin").ask("/v1/bans", headers={"Host": "localhost"}).reset()
            for route in "nodes", "traffic", "top", "bans", "rules", "pools", "changes":
                report(a, route, fleet=1, by="quota")
            search(a, "x-1-1")
            a.reload()
    assert [sender.result() for sender in senders] == [None] * 3
    wait_until(lambda: report(a, "bans")["total"] == report(b, "bans")["total"] == 900)


def test_a_request_id_and_a_plan_are_found_from_another_node(start_node, fleet_store, shared_redis):
    a, b = [start_node(fleet_store, "plans: {big: {roomy: 99/month}}\n" + RULES.replace(
        "\n    ", "\n") + "  - {name: site, match: {path: /s}, limit: 1/hour}") for _ in "ab"]
    b.call("check", "roomy", "k", plan="big")
    wait_until(lambda: counters(a, "k")["roomy", "k"]["limit"] == 99)
    refusal = [b.request("/s", **keyed(key)) for key in ("sk_live_0123456789", "sk_other")][1]
    found = wait_until(lambda: (found := search(a, refusal["X-Request-Id"])).get("request")
                       and found)
    assert (found["request"]["node"], found["rules"][0]["key"]) == (name_of(b), "127.0.0.1")
    assert "request" not in search(a, "sk_live_0123456789")
    wait_until(lambda: len(listed(a, "top", "key", by="quota", fleet=1)) == 2)
    stored = b"".join(value for key in shared_redis("KEYS", "*{records}:[nr][oe][tp][eo]*s*")
                      if shared_redis("TYPE", key) == b"hash"
                      for value in shared_redis.client.hvals(key))
    assert b"sk_l****#" in stored and b"0123456789\"" not in stored and b"ABJza19s" not in stored


def test_nodes_that_differ_or_go_silent_are_named(pair):
    a, b = pair
    await_nodes(a, 2)
    assert report(a, "nodes")["warnings"] == []
    assert f'policy_info{{digest="{report(b, "status")["policy_digest"]}"}}' in a.metrics()
    b.policy.write_text(b.policy.read_text().replace("10/month", "11/month"))
    b.reload()
    wait_until(lambda: "different policies" in a.admin("nodes").stderr)
    name = name_of(b)
    b.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: report(a, "nodes")["warnings"] == [f"{name} has gone silent."])
        assert "silent for" in a.admin("nodes").stdout
        assert "silent" in report(a, "top", fleet=1)["warning"]
    finally:
        b.process.send_signal(signal.SIGCONT)
    wait_until(lambda: listed(a, "nodes", "silent") == [(False,)] * 2)
    b.stop()
    assert listed(a, "nodes", "this_node") == [(True,)]


def test_a_node_of_another_version_is_named_and_its_odd_report_does_no_harm(start_node, own_redis):
    node = start_node(shared(own_redis), RULES)
    seconds, _ = own_redis.client.time()
    own_redis("ZADD", "lg:{records}:nodes", (seconds + 60) * 10**6, "other")
    odd = {"name": "new:1", "version": "9.0.0", "store_up": True, "seconds": -1, "allowed": [[]],
           "pools": [{"history": [1], "servers": 2}, 3], "calls": "x",
           "enforced": {"rows": [{"rule": "roomy", "client": "YQD/", "rank": 1, "used": 1}, 5]}}
    for part in "summary", "traffic", "rules", "pools", "refused", "quota":
        own_redis("HSET", f"lg:{{records}}:reports:{part}", "other", json.dumps(odd))
    assert "different versions" in node.admin("nodes").stderr
    for route, by in ("traffic", ""), ("rules", ""), ("pools", ""), ("top", ""), ("top", "quota"):
        assert "warning" not in report(node, route, fleet=1, by=by)


def test_while_redis_is_down_actions_warn_and_lists_say_what_they_lack(start_node, own_redis):
    a, b = [start_node(shared(own_redis), RULES) for _ in "ab"]
    act(a, "ban", "calls", "before")
    wait_until(lambda: banned(b) == ["before"])
    own_redis.kill()
    a.await_log("cannot share bans")
    assert "undone when Redis is back" in act(a, "ban", "calls", "during")["warning"]
    act(a, "ban", "calls", "before", **{"for": "1ms"})
    assert "undone when Redis is back" in a.admin("reset", "calls", "before").stderr
    assert "other nodes are left out" in a.admin("top", "--fleet").stderr
    assert "warning" in report(a, "bans") and banned(a) == ["before", "during"]
    own_redis.start()
    wait_until(lambda: banned(a) == banned(b) == ["before"])


def test_a_ban_from_an_outage_is_not_written_back_to_an_emptied_redis(start_node, start_upstream,
                                                                      tmp_path):
    server = start_upstream(Redis, tmp_path)
    node = start_node(shared(server), RULES)

    def stored_notes():
        return b"".join(note for key in server.client.keys("*:notes")
                        for note in server.client.hvals(key))
    ban_many(node, "calls", ["before"])
    wait_until(lambda: b"before" in stored_notes())
    server.kill()
    node.await_log("cannot share bans")
    ban_many(node, "calls", ["during"])
    server.start()
    wait_until(lambda: b"before" in stored_notes())
    assert b"during" not in stored_notes()


def test_the_names_of_bans_come_back_to_records_that_were_emptied(start_node, own_redis,
                                                                  fleet_store):
    store = fleet_store.replace("records: redis", f"records: '{own_redis.url}'")
    ban_many(start_node(store, RULES), "calls", FOURTEEN)
    other = start_node(store, RULES)
    wait_until(lambda: banned(other) == FOURTEEN)
    own_redis("FLUSHALL")
    late = start_node(store, RULES)
    wait_until(lambda: banned(late) == FOURTEEN)


@pytest.mark.plain_build
def test_fifty_nodes_and_twenty_thousand_bans(start_node, own_redis):
    nodes = [start_node(shared(own_redis), RULES) for _ in range(50)]
    for node in nodes:
        node.allowed(1, "roomy", "k")
    await_nodes(nodes[0], 50)
    wait_until(lambda: listed(nodes[0], "rules", "allowed", "refused", q="roomy", fleet=1) == [
        (10, 40)])
    for node in nodes[3:]:
        node.stop()
    ban_many(nodes[1], "calls", range(20_000))
    wait_until(lambda: report(nodes[2], "bans", limit=1)["total"] == 20_000)
