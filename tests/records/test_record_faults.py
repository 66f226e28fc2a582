"""Faults of the records. Usage is always compared with what the clients were really served."""
import contextlib
import json
import os
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
import time

import pytest

from harness import PROGRAM
from harness.client import PATIENCE, wait_until
from harness.gateway import lifeguard
from harness.load import Load, race
from harness.records import (customer_path, grant, keyed, listing, ok, put, send, show, totals,
                             whose)
from harness.redis_servers import Cluster, Redis, Sentinels
from harness.seed import seeded_random
from harness.upstreams import Scripted, reserve_port, response

ROOMY = "rules: [{name: monthly, key: customer, quota: 100000000/month}]\n"
CALL = {"rule": "monthly", "key": "acme"}


def recorded(node):
    """The requests of all customers, or None while the records cannot be read."""
    answer = node.get("/v1/usage")
    return sum(row["requests"] for row in answer.json()["usage"]) if answer.status == 200 else None


def assert_recorded(node, served):
    wait_until(lambda: (recorded(node) or 0) >= served, f"{served} recorded requests")
    assert recorded(node) == served


def traffic(*nodes):
    return Load(nodes, CALL, pause=0.002)


def await_metric(node, name, value):
    wait_until(lambda: node.metrics()[name] == value, f"{name} {value}")


def spooled(folder):
    return list(folder.glob("*.usage/*/0*"))


def test_a_clean_stop_loses_nothing_and_leaves_nothing(start_node, records, tmp_path):
    for _ in range(3):
        node = start_node(records, ROOMY, state="state")
        race([node], CALL, 50)
        node.stop()
    assert list(tmp_path.glob("state.usage/*")) == []
    assert_recorded(start_node(records, ROOMY, state="state"), 300)


def test_kill_9_doubles_nothing_and_loses_only_what_was_not_yet_saved(
        start_node, records, tmp_path):
    """`bench/run faults` measures how much that is."""
    random, before = seeded_random(), 0
    for _ in range(4):
        node = start_node(records, ROOMY, state="state")
        with contextlib.suppress(AssertionError), traffic(node) as load:
            load.await_status(200, 20)
            safe = load.statuses[200] - len(load.threads)
            wait_until(lambda: recorded(node) >= before + safe)
            time.sleep(random.uniform(0, 1))
            node.kill()
        node = start_node(records, ROOMY, state="state")
        wait_until(lambda: recorded(node) and not spooled(tmp_path))
        assert safe <= recorded(node) - before <= load.statuses[200] + len(load.threads)
        before = recorded(node)
        node.stop()


@pytest.mark.threaded
def test_an_upgrade_loses_nothing(start_node, records):
    node = start_node(records, ROOMY, state="state")
    put(node, "acme", keys=["k"])
    with node.connect(door="api") as old:
        old.request("/v1/check", "POST", body='{"rule": "monthly", "key": "acme"}')
        node.process.send_signal(signal.SIGUSR2)
        successor = int(node.await_log(r"upgraded: process (\d+)")[1])
        try:
            check = '{"rule": "monthly", "key": "acme"}'
            assert old.request("/v1/check", "POST", body=check).status == 200
            assert node.process.wait(20) == 0 and node.passes(5, **keyed("k")) == 5
            assert totals(node) == {("acme", "monthly"): (7, 0, 7)}
        finally:
            os.kill(successor, signal.SIGKILL)


# SQLite

@contextlib.contextmanager
def locked(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def test_a_locked_database_stops_no_decision_and_loses_nothing(start_node, tmp_path):
    node = start_node("records: lifeguard.db", ROOMY)
    put(node, "acme", keys=["k"])
    with locked(tmp_path / "lifeguard.db"):
        with traffic(node) as load:
            await_metric(node, "records_up", 0)
            refused = send(node, "PUT", customer_path("late"), {})
            assert refused.status == 503 and "locked" in refused.json()["message"]
            assert node.metrics()["store_up"] == 1 and whose(node, "k") == "acme"
        assert "too low" in ok(node.get("/v1/usage"))["hint"]
        node.stop()
        node = start_node("records: lifeguard.db", ROOMY)
        assert whose(node, "k") == "acme"
    assert_recorded(node, load.statuses[200])
    assert [each["name"] for each in listing(node)] == ["acme"] and set(load.statuses) == {200}


@pytest.mark.parametrize("frees_space", [True, False])
def test_a_full_disk_loses_nothing_unless_the_node_stops(start_node, tmp_path, frees_space):
    """A limit on the size of files stands in for the disk. The log must still fit."""
    node = start_node("records: lifeguard.db", ROOMY)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    for index in range(300):
        node.call("check", "monthly", f"a-customer-with-a-long-name-{index}")
    await_metric(node, "records_up", 0)
    assert send(node, "PUT", customer_path("late"), {}).status == 503
    if frees_space:
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert_recorded(node, 300)
        assert listing(node) == []
    else:
        node.stop()
        assert "usage is lost" in node.log


def test_a_full_disk_beside_a_healthy_redis_loses_nothing(start_node, own_redis, tmp_path):
    (tmp_path / "state.usage").write_text("nothing can be saved below a file")
    node = start_node(f"records: '{own_redis.url}'", ROOMY, state="state")
    race([node], CALL, 50)
    assert_recorded(node, 100)
    assert "cannot save unsent usage" in node.log


@pytest.mark.parametrize("statement, message", [
    ("PRAGMA user_version = 2", "newer version"), ("PRAGMA application_id = 7", "not one that"),
    (None, "not a database")])
def test_a_newer_or_foreign_file_is_refused_untouched(start_node, tmp_path, statement, message):
    node = start_node("records: lifeguard.db")
    node.stop()
    path = tmp_path / "lifeguard.db"
    if statement:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
    else:
        path.write_text("someone's notes " * 100)
    before = path.read_bytes()
    result = lifeguard("serve", node.policy)
    assert result.returncode == 1 and message in result.stderr and path.read_bytes() == before


def test_a_damaged_file_keeps_its_write_ahead_log(start_node, tmp_path):
    start_node("records: lifeguard.db").stop()
    path = tmp_path / "lifeguard.db"
    with contextlib.closing(sqlite3.connect(path)) as connection:
        page, size = connection.execute("SELECT rootpage, page_size FROM sqlite_master, "
                                        "pragma_page_size WHERE name = 'records'").fetchone()
    node = start_node("records: lifeguard.db", ROOMY)
    race([node], CALL, 5)
    assert_recorded(node, 10)
    node.kill()
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    files = [path, tmp_path / "lifeguard.db-wal"]
    before = [each.read_bytes() for each in files]
    result = lifeguard("serve", node.policy)
    assert result.returncode == 1 and "malformed" in result.stderr
    assert [each.read_bytes() for each in files] == before


def test_a_read_only_file_is_refused(start_node, tmp_path):
    node = start_node("records: lifeguard.db")
    node.stop()
    (tmp_path / "lifeguard.db").chmod(0o400)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = subprocess.run([*as_user, PROGRAM, "serve", node.policy], capture_output=True,
                            text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "not writable" in result.stderr


def test_at_the_cap_new_customers_are_refused_and_usage_waits(start_node, records):
    node = start_node(records + ", records_size: 64KiB", ROOMY)
    for index in range(1000):
        answer = send(node, "PUT", customer_path(f"c{index}"), {"keys": f"k{index}"})
        if answer.status != 200:
            break
    assert (answer.status, answer.json()["error"]) == (507, "records_full") and index > 10
    assert send(node, "POST", "/v1/customers", '{"name": "new"}').status == 507
    put(node, "c0", keys=["rotated"])
    ok(grant(node, "monthly", "c0", 5))
    assert node.passes(5, **keyed("rotated")) == 5
    await_metric(node, "records_unsent_rows", 1)
    assert node.metrics()["records_full"] == 1 and ok(node.get("/v1/status"))["records"]["full"]
    assert ok(node.get("/v1/usage"))["usage"] == [] and node.admin("usage", "--csv").returncode == 1
    result = node.admin("usage", "--json")
    assert json.loads(result.stdout)["incomplete"] and "figures are too low" in result.stderr
    node.policy.write_text(node.policy.read_text().replace("64KiB", "1MiB"))
    node.reload()
    assert_recorded(node, 5)


def test_the_dashboard_says_that_the_records_are_full(start_node, browser):
    browser.get(start_node("records: lifeguard.db, records_size: 1KiB").admin_url)
    wait_until(lambda: "The records are full" in browser.find_element("id", "banners").text)


# Redis

@pytest.mark.threaded
def test_a_frozen_redis_loses_and_doubles_nothing(start_node, own_redis):
    node = start_node(f"records: '{own_redis.url}'", ROOMY, state="state")
    put(node, "acme", keys=["k"])
    with traffic(node) as load:
        wait_until(lambda: recorded(node))
        with own_redis.frozen():
            node.await_log("cannot store usage")
            assert send(node, "PUT", customer_path("late"), {}).status == 503
            assert node.metrics()["store_up"] == 1 and node.get("/readyz").status == 200
            assert ok(node.get(customer_path("acme")))["name"] == "acme"
        await_metric(node, "records_up", 1)
    assert set(load.statuses) == {200}
    assert_recorded(node, load.statuses[200])


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_node_starts_from_its_copy_while_redis_is_down(start_node, own_redis, tmp_path, ending):
    store = f"redis: {{url: '{own_redis.url}'}}, records: redis"
    node = start_node(store, ROOMY, state="state")
    put(node, "acme", keys=["k"])
    ok(grant(node, "monthly", "acme", 5))
    own_redis.kill()
    assert node.passes(20, **keyed("k")) == 20
    assert node.get("/v1/usage").status == 503, "asking also saves what is waiting"
    getattr(node, ending)()
    node = start_node(store, ROOMY, state="state", gateway="require_customer: true")
    bare = start_node(store, ROOMY, gateway="require_customer: true")
    assert [each.get("/readyz").status for each in (node, bare)] == [200, 503]
    assert [each.request(**keyed("k")).status for each in (node, bare)] == [200, 503]
    assert show(node, "monthly", "acme")["granted"] == 5
    own_redis.start()
    wait_until(lambda: bare.get("/readyz").status == 200)
    assert_recorded(bare, 21)


def test_a_torn_or_newer_spool_file_is_handled(start_node, own_redis, tmp_path):
    store = f"records: '{own_redis.url}'"
    own_redis.kill()
    for _ in range(2):
        node = start_node(store, ROOMY, state="state")
        race([node], CALL, 5)
        node.stop()
    torn, newer = spooled(tmp_path)
    torn.write_bytes(torn.read_bytes() * 2 + b"LGUSAGE\n"[:5])
    newer.write_bytes(content := newer.read_bytes()[:8] + b"\2" + newer.read_bytes()[9:])
    own_redis.start()
    node = start_node(store, ROOMY, state="state")
    assert_recorded(node, 20)
    node.await_log("newer version")
    assert "are damaged" in node.log and newer.read_bytes() == content


def test_an_emptied_redis_gets_its_customers_and_recent_usage_back(
        start_node, start_upstream, tmp_path):
    server = start_upstream(Redis, tmp_path)
    nodes = [start_node(f"records: '{server.url}'", ROOMY) for _ in range(2)]
    put(nodes[0], "acme", keys=["k"])
    ok(grant(nodes[1], "monthly", "acme", 5, until="never", id="paid"))
    listing(nodes[0])
    race(nodes, CALL, 25)
    assert_recorded(nodes[0], 100)
    server.kill()
    server.start()
    assert_recorded(nodes[0], 100)
    wait_until(lambda: any("written back" in node.log for node in nodes))
    fresh = start_node(f"records: '{server.url}'", ROOMY)
    assert ok(grant(fresh, "monthly", "acme", 5, until="never", id="paid"))["repeated"]
    assert whose(fresh, "k") == "acme" and show(fresh, "monthly", "acme")["granted"] == 5


def test_nodes_follow_a_redis_that_is_restored_from_a_backup(start_node, start_upstream, tmp_path):
    server = start_upstream(Redis, tmp_path)
    writer, other = (start_node(f"records: '{server.url}'", state=name) for name in "ab")
    put(writer, "kept", keys=["k"])
    server("SAVE")
    put(writer, "lost", keys=["l"])
    wait_until(lambda: whose(other, "l"))
    other.stop()
    server.kill()
    server.start()
    wait_until(lambda: send(writer, "PUT", customer_path("new"), {"keys": ["l"]}).status == 200)
    put(writer, "newer")
    other = start_node(f"records: '{server.url}'", state="b")
    assert [each["name"] for each in listing(other)] == ["kept", "new", "newer"]
    assert whose(other, "l") == "new" and "no longer there (1)" in other.log


def test_a_newer_format_in_redis_is_left_untouched(start_node, own_redis):
    own_redis("HSET", "lifeguard:{records}:meta", "format", 2)
    node = start_node(f"records: '{own_redis.url}'", ROOMY)
    assert node.passes(3) == 3 and "newer version" in node.log
    assert "newer version" in send(node, "PUT", customer_path("a"), {}).json()["message"]
    node.stop()
    assert own_redis.client.keys() == [b"lifeguard:{records}:meta"]


def test_a_redis_without_memory_takes_the_usage_later(start_node, own_redis):
    node = start_node(f"records: '{own_redis.url}'", ROOMY)
    race([node], CALL, 5)
    assert_recorded(node, 10)
    own_redis("CONFIG", "SET", "maxmemory", 1)
    race([node], CALL, 5)
    node.await_log("cannot store usage: OOM")
    own_redis("CONFIG", "SET", "maxmemory", 0)
    assert_recorded(node, 20)


class LosesReplies(Scripted):
    """Relays to Redis, but cuts the connection instead of passing on the replies to some writes."""

    def __init__(self, port, is_lost):
        self.redis_port, self.is_lost, self.writes, self.lock = port, is_lost, 0, threading.Lock()
        super().__init__(answer=True)

    def serve(self, connection):
        with contextlib.suppress(OSError, ValueError), connection, socket.create_connection(
                ("127.0.0.1", self.redis_port)) as redis:
            while head := connection.input.readline():
                words = [connection.input.read(int(connection.input.readline()[1:]) + 2)
                         for _ in range(int(head[1:]))]
                strings = (b"$%d\r\n%s" % (len(word) - 2, word) for word in words)
                redis.sendall(head + b"".join(strings))
                reply = redis.recv(1 << 20)
                is_write = b"commit\r\n" in words or b"add_usage\r\n" in words and len(words) > 18
                with self.lock:
                    self.writes += is_write
                    if is_write and self.is_lost(self.writes, words):
                        return
                connection.send(reply)


def test_a_reply_that_is_lost_after_a_write_doubles_nothing(start_node, own_redis, start_upstream):
    relay = start_upstream(LosesReplies, own_redis.port, lambda count, _: count % 2)
    node = start_node(f"records: '{relay.url.replace('http', 'redis')}'", ROOMY)
    put(node, "acme")
    ok(grant(node, "monthly", "acme", 5))
    assert show(node, "monthly", "acme")["granted"] == 5
    for served in 20, 40, 60:
        race([node], CALL, 10)
        assert_recorded(node, served)
    assert relay.writes >= 10


def test_a_refund_whose_replies_are_lost_is_credited_once(start_node, own_redis, start_upstream,
                                                          clock, manual):
    losing = threading.Event()
    relay = start_upstream(LosesReplies, own_redis.port,
                           lambda _, words: b"commit\r\n" in words and losing.is_set())
    clock.set("2026-03-31 23:59:58")
    rules = "rules: [{name: q, key: customer, quota: 0/month, cost: 30, cost_header: X-Cost}]"
    node = start_node(f"records: '{relay.url.replace('http', 'redis')}'", rules, manual,
                      env=clock.env)
    reader = start_node(f"records: '{own_redis.url}'", rules, env=clock.env)
    put(node, "acme", keys=["k"])
    ok(grant(node, "q", "acme", 100, until="never"))
    with node.connect().ask(**keyed("k")) as client, manual.accept() as upstream:
        upstream.read()
        clock.set("2026-04-01 00:00:03")
        wait_until(lambda: show(reader, "q", "acme")["remaining"] == 70)
        losing.set()
        upstream.send(response(headers={"X-Cost": 10}))
        assert client.read().status == 200
    node.await_log("cannot change the customers")
    losing.clear()
    put(node, "after")
    assert show(node, "q", "acme")["remaining"] == 90


def test_a_reload_without_records_leaves_them_their_size(start_node):
    records = "records: records.db, records_size: 64MiB"
    node = start_node(records)
    node.policy.write_text(node.policy.read_text().replace(records, ""))
    assert "store.records needs a restart" in node.reload()
    assert node.metrics()["records_limit_bytes"] == 64 << 20


def test_a_failover_that_loses_writes_loses_no_usage(start_node, start_upstream, tmp_path):
    group = start_upstream(Sentinels, tmp_path)
    node = start_node(f"records: {{{group.settings()}}}", ROOMY)
    put(node, "acme", keys=["k"])
    group.primary.await_replica()
    with traffic(node) as load:
        group.replica("CONFIG", "SET", "masterauth", "wrong")
        group.primary("CLIENT", "KILL", "TYPE", "replica")
        confirmed = recorded(node)
        wait_until(lambda: recorded(node) > confirmed + 50)
        group.primary.kill()
        wait_until(lambda: group.sentinel.client.sentinel_get_master_addr_by_name("main")[1]
                   == group.replica.port)
    assert_recorded(node, load.statuses[200])
    assert whose(node, "k") == "acme" and put(node, "after")


def test_a_cluster_holds_the_records_through_any_seed(start_node, start_upstream, tmp_path):
    cluster = start_upstream(Cluster, tmp_path)
    with reserve_port() as dead:
        nodes = [start_node(f"redis: {{cluster: ['redis://127.0.0.1:{dead.getsockname()[1]}', "
                            f"'{server.url}'], timeout: 10s}}, records: redis", ROOMY)
                 for server in cluster.servers]
        for index, node in enumerate(nodes):
            put(node, f"c{index}")
        race(nodes, CALL, 10)
        assert_recorded(nodes[0], 60)
        assert len(listing(nodes[0])) == 3
