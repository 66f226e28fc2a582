"""Bans that grow each time, and start over after a quiet time."""
import json
import re
import time

import pytest

from harness.client import wait_until
from harness.gateway import lifeguard
from harness.load import race


@pytest.fixture
def store(any_store):
    return any_store


def rule(ban, more=""):
    return f"rules: [{{name: r, limit: 1/100ms, ban: {ban}, {more}}}]"


def ban_ms(node):
    """Waits until the client is allowed, then earns a ban and returns its length."""
    wait_until(lambda: node.call("peek", "r", "ann")["allowed"])
    return wait_until(lambda: node.call("check", "r", "ann")["retry_after_ms"])


def test_each_ban_takes_the_next_step_until_a_quiet_time(service):
    node = service(rule("[200ms, 500ms, 1s]", "key: given"))
    assert [ban_ms(node) for _ in range(4)] == [200, 500, 1000, 1000]
    time.sleep(3.1)
    assert ban_ms(node) == 200


def test_the_refusal_that_starts_a_ban_states_its_full_length(service):
    node = service(rule("[200ms, 1h]"))

    def next_refusal():
        wait_until(lambda: node.request().status == 200)
        return wait_until(lambda: node.request()["Retry-After"])
    assert [next_refusal(), next_refusal()] == ["1", "3600"]
    assert 3590 < int(node.request()["Retry-After"]) <= 3600
    assert re.search("^(1 h|59 min)", node.admin("bans").stdout, re.M)
    assert node.request(source="127.0.0.2").status == 200


@pytest.mark.threaded
def test_a_burst_of_refusals_is_one_step(service):
    node = service("threads: 3\n" + rule("[2s, 1h, 1d]", "key: given"))
    assert race([node], {"rule": "r", "key": "ann"}, calls=3, clients=20)[429] > 0
    assert ban_ms(node) == 3_600_000


@pytest.mark.parametrize("command", ["unban", "reset"])
def test_an_operators_pardon_starts_over(service, command):
    node = service(rule("[200ms, 1h]", "key: given"))
    assert [ban_ms(node), ban_ms(node)] == [200, 3_600_000]
    assert node.admin(command, "r", "ann").returncode == 0
    assert ban_ms(node) == 200


def test_failed_logins_earn_growing_bans_even_across_a_reload(service, manual):
    node = service(rule("[2s, 1h]", "count_status: [401]").replace("1/100ms", "1/2s"),
                   upstream=manual)
    for _ in range(2):
        wait_until(lambda: node.call("peek", "r", "127.0.0.1")["allowed"])
        with node.connect().ask() as client, manual.accept() as upstream:
            upstream.read()
            upstream.send("HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            assert client.read().status == 401
        node.reload()
    wait_until(lambda: node.call("peek", "r", "127.0.0.1")["retry_after_ms"] > 3_000_000)


def test_a_shorter_list_applies_at_the_next_ban(service, policy_path):
    node = service(rule("[200ms, 1d]", "key: given"))
    assert ban_ms(node) == 200
    policy_path.write_text(policy_path.read_text().replace("1d]", "5s]"))
    node.reload()
    assert ban_ms(node) == 5000


def test_a_ban_that_a_refund_has_lifted_is_no_step(service):
    node = service(rule("[2h, 1d]", "key: given, count_status: [401]").replace("100ms", "hour"))
    for _ in range(2):
        charged = node.call("check", "r", "ann")
        assert node.call("check", "r", "ann")["retry_after_ms"] == 7_200_000
        assert node.call("refund", "r", "ann", at=charged["at"])["remaining"] == 1


def test_the_steps_outlive_a_restart(service, store):
    policy = rule("[200ms, 1h]", "key: given") + ("" if store else "\nstore: {state_file: state}")
    node = service(policy)
    assert ban_ms(node) == 200
    node.stop()
    assert ban_ms(service(policy)) == 3_600_000


@pytest.mark.parametrize("store", [""])
def test_a_history_that_redis_cannot_give_comes_from_the_nodes_copy(service, own_redis):
    closed = f"\nstore: {{on_failure: closed, redis: {{url: '{own_redis.url}', timeout: 10s}}}}"
    node = service(rule("[200ms, 1h, 1d]", "key: given") + closed)
    assert ban_ms(node) == 200
    history = wait_until(lambda: [key for key in own_redis.counters()
                                  if own_redis.client.ttl(key) > 3600])
    own_redis("SET", *history, "not a counter")
    assert ban_ms(node) == 3_600_000


def test_a_replay_grows_bans_too(tmp_path, policy_path):
    policy_path.write_text("rules: [{name: r, limit: 1/minute, ban: [5m, 1h]}]")
    times = ["00:00", "00:01", "06:00", "06:01", "12:00", "30:00"]
    (tmp_path / "log").write_text("".join(
        f'10.0.0.1 - - [01/Jan/2026:10:{each} +0000] "GET / HTTP/1.1" 200 1\n' for each in times))
    report = json.loads(lifeguard("replay", "--json", policy_path, tmp_path / "log").stdout)
    assert report["refused"] == 4


@pytest.mark.parametrize("ban, words", [
    ("[1h, 5m]", "at least as long as the one before"), ("[]", "from 1 to 8"),
    ("[5m, soon]", "'soon' is not a duration"),
    ("[5m, 1h, 1d]", "the next time 1 hour, then 1 day; it starts over after 2 days")])
def test_check_describes_the_steps_or_their_fault(check, ban, words):
    result = check(rule(ban))
    assert words in result.stdout + result.stderr
