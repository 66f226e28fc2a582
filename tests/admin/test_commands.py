"""The operator's commands: top, show, reset, ban, unban, pause, resume and reload."""
import json
import os
import pty
import subprocess
import time

import pytest

from harness import PROGRAM
from harness.client import wait_until
from harness.gateway import lifeguard
from harness.upstreams import reserve_port

RULES = """
    customers: {acme: {keys: [acme-secret-key], limits: {plan: 3/hour}}}
    rules:
      - {name: site, match: {path: /}, limit: 2/hour}
      - {name: trial, match: {path: /}, limit: 1/hour, mode: shadow}
      - {name: keyed, match: {path: /k}, key: 'header:X-Api-Key', limit: 1/hour}
      - {name: plan, match: {path: /p}, key: customer, limit: 1/hour}
      - {name: pair, match: {path: /pair}, key: ['query:user', ip], limit: 1/hour}
      - {name: login, match: {path: /login}, limit: 1/hour, count_status: [200], ban: 1d}
      - {name: named, key: given, limit: 1/hour}
"""


@pytest.fixture
def store(any_store):
    return any_store


@pytest.fixture
def node(service):
    return service(RULES)


def answer(node, *arguments):
    result = node.admin(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_top_lists_the_most_refused_first_and_shadow_apart(node):
    assert "refused nobody" in node.admin("top").stdout
    node.statuses(3)
    node.statuses(10, source="127.0.0.2")
    node.statuses(1, source="127.0.0.3")
    assert node.top() == [("site", "127.0.0.2", 8, 2), ("site", "127.0.0.1", 1, 2)]
    assert node.top("shadow_clients")[0] == ("trial", "127.0.0.2", 9, 1)
    assert node.admin("top").stdout.splitlines()[2].split() == "8 2 80% site 127.0.0.2".split()
    assert answer(node, "top")["clients"][0]["refusal_rate"] == 0.8


def test_top_is_live_in_a_terminal(node):
    screen, terminal = pty.openpty()
    with subprocess.Popen([PROGRAM, "top", "--admin", node.admin_url], stdout=terminal) as top:
        try:
            assert b"\033[H" in os.read(screen, 4096)
            node.statuses(3)
            wait_until(lambda: b"127.0.0.1" in os.read(screen, 4096))
        finally:
            top.kill()


def test_show_says_that_a_quota_resets_at_midnight(service, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    node = service("rules: [{name: daily, quota: 5/day}]")
    node.request()
    shown = [node.admin("show", "daily", "127.0.0.1").stdout for _ in range(9)]
    # A command that is held up for half a second on a busy machine may be a second out.
    assert sum("00:00:00 UTC" in each for each in shown) >= 8, shown


def test_show_ban_unban_and_reset(node):
    client = "site", "127.0.0.1"
    node.request()
    assert "remaining:  1 of 2" in node.admin("show", *client).stdout
    assert "banned for: 2 h" in node.admin("ban", *client, "--for", "2h").stdout
    refusal = node.request()
    assert int(refusal["Retry-After"]) > 7100 and "You are blocked." in refusal.json()["message"]
    assert node.admin("bans").stdout.split()[-2:] == list(client)
    assert [each["key"] for each in node.get("/v1/bans").json()["bans"]] == ["127.0.0.1"]
    assert answer(node, "unban", *client)["remaining"] == 1
    assert "no ban" in node.admin("bans").stdout and node.passes(2) == 1
    assert "still over the limit" in node.admin("unban", *client).stderr
    node.admin("ban", *client, "--for", "2h")
    assert answer(node, "reset", *client)["remaining"] == 2 == node.passes(3)
    for action in "ban", "unban", "reset":
        assert f"admin: {action} '127.0.0.1' under rule 'site'" in node.log


@pytest.mark.parametrize("client, reason", [
    (["plan", "127.0.0.1"], "write ip:ADDRESS"), (["plan", "acmee"], "No listed customer"),
    (["plan", "Acme"], "Did you mean 'acme'"), (["named", "ANN"], "Did you mean 'ann'"),
    (["site", "192.0.2.0/24"], "not one address"), (["site", "198.51.100.999"], "not one address"),
    (["pair", "127.0.0.1", "ann"], "ip:ADDRESS"), (["plan", "acme-secret-kye"], "No listed")])
def test_a_key_that_is_likely_a_slip_changes_nothing(node, client, reason):
    node.allowed(1, "named", "ann")
    for action in ["ban", "--for", "1h"], ["reset"], ["unban"]:
        result = node.admin(action[0], *client, *action[1:])
        assert (result.returncode, result.stdout) == (1, "") and reason in result.stderr
    assert reason in answer(node, "show", *client)["hint"]
    assert "admin:" not in node.log and node.get("/v1/bans").json()["bans"] == []
    assert answer(node, "ban", *client, "--for", "1h", "--force")["banned_ms"] > 0
    [ban] = node.get("/v1/bans").json()["bans"]
    shown = node.admin("show", ban["key"], "--json").stdout
    lifted = answer(node, "unban", ban["rule"], ban["key"])
    assert lifted["changed"] and lifted["key"] == ban["key"]
    assert "secret-kye" not in node.log + shown + node.get("/v1/changes").body.decode()


@pytest.mark.parametrize("client", [["plan", "ip:127.0.0.1"], ["plan", "acme"], ["named", "::1"],
                                    ["pair", "eve@example.com, 198.51.100.7"], ["named", "a#b,c"]])
def test_a_client_that_has_made_no_request_can_be_banned(node, client):
    result = node.admin("ban", *client, "--for", "1h", "--reason", "abuse\t<b>")
    assert (result.returncode, result.stderr) == (0, "")
    [ban] = node.get("/v1/bans").json()["bans"]
    assert ban["key"].startswith(client[1]) and ban["by"] == "127.0.0.1"
    assert ban["reason"] == "abuse\\x09<b>" == answer(node, "show", client[0], ban["key"])["reason"]


def test_success_is_reported_only_for_a_change(node):
    node.statuses(3)
    result = node.admin("unban", "site", "127.0.0.1")
    assert result.returncode == 1 and "not banned, but is still over the limit" in result.stderr
    assert [answer(node, "reset", "site", "127.0.0.1")["changed"] for _ in "12"] == [True, False]
    assert "nothing has changed" in node.admin("reset", "site", "127.0.0.1").stderr
    assert "there was no pause" in node.admin("resume").stdout
    assert [each["kind"] for each in node.get("/v1/changes").json()["changes"]] == [
        "reset", "start"]


def test_an_api_key_stands_for_its_customer(node):
    assert "****#" in answer(node, "ban", "named", "acme-secret-key", "--for", "1h")["key"]
    assert answer(node, "ban", "plan", "acme-secret-key", "--for", "1h")["key"] == "acme"
    assert node.passes(1, "/p", headers={"X-Api-Key": "acme-secret-key"}) == 0
    assert "acme-secret-key" not in node.log


def test_a_plan_that_comes_with_the_call_is_remembered_and_can_be_named(service):
    node = service("""
        plans: {slow: {calls: {limit: 1/hour, burst: 100}}}
        rules: [{name: calls, key: given, limit: 1_000_000_000/hour, burst: 5}]
    """)
    node.call("check", "calls", "k", plan="slow", cost=50)
    assert answer(node, "show", "calls", "k")["remaining"] == 50
    assert "name that plan" in answer(node, "show", "calls", "other")["hint"]
    assert answer(node, "show", "calls", "other", "--plan", "slow")["limit"] == 100
    node.call("check", "calls", "k")
    assert answer(node, "show", "calls", "k")["limit"] == 5


def test_a_pause_starts_no_ban(node):
    assert "Paused for 45 d" in node.admin("pause", "--for", "45d").stdout
    assert node.passes(2, "/login") == 2 and node.allowed(1, "login", "127.0.0.1") == 1
    node.admin("resume")
    assert answer(node, "show", "login", "127.0.0.1")["banned_ms"] == 0


def test_a_ban_that_a_response_started_is_listed(node):
    assert node.request("/login").status == 200
    wait_until(lambda: [each["rule"] for each in node.get("/v1/bans").json()["bans"]] == ["login"])


@pytest.mark.parametrize("target, key, label", [
    ("/k", "sk_live_0123456789abcdef", "sk_l****#"),
    ("/k", "", "ip:127.0.0.1"),
    ("/p", "acme-secret-key", "acme"),
    ("/pair?user=ann", "", "ann, 127.0.0.1")])
def test_a_client_is_unblocked_by_the_name_that_top_shows(node, target, key, label):
    headers = {"X-Api-Key": key}
    limit = node.passes(5, target, headers=headers)
    [(rule, shown, _, _)] = node.top()
    assert shown.startswith(label)
    assert answer(node, "show", rule, shown)["limit"] == limit
    assert node.admin("reset", rule, shown).returncode == 0
    assert node.passes(5, target, headers=headers) == limit
    assert not key or key not in node.log + node.admin("top").stdout


def test_a_clients_text_stays_text(node):
    node.allowed(2, "named", "<script>\n\033[2J\u009b\u202e")
    shown = node.top()[0][1]
    outputs = node.admin("top").stdout + node.admin("reset", "named", shown).stdout + node.log
    assert outputs.count("<script>") == 3 and not set("\033\u009b\u202e") & set(outputs)
    assert "<script>\n" not in outputs and node.allowed(1, "named", "<script>\n\033[2J\u009b\u202e")


def test_pause_refuses_nobody_until_it_ends(node):
    node.statuses(3)
    node.admin("ban", "keyed", "k", "--for", "1h")
    assert "until 'lifeguard resume'" in node.admin("pause").stdout
    assert (node.passes(3), node.passes(1, "/k", headers={"X-Api-Key": "k"})) == (3, 1)
    assert node.allowed(3, "named", "k") == 3 and node.metrics()["paused"] == 1
    assert "PAUSED" in node.admin("top").stdout
    node.admin("resume")
    assert (node.passes(1), node.metrics()["paused"]) == (0, 0)
    node.admin("pause", "--for", "300ms")
    node.await_log("the pause is over")
    assert node.passes(1) == 0 and "admin: paused" in node.log and "admin: resumed" in node.log


def test_reload_says_what_changed_or_why_it_failed(node, policy_path):
    assert "No rule or setting has changed" in node.admin("reload").stdout
    good = policy_path.read_text()
    policy_path.write_text(good.replace("2/hour", "4/hour").replace("name: named", "name: renamed"))
    lines = node.admin("reload").stdout.splitlines()
    assert len(lines) == 4
    assert all(f"'{name}'" in "".join(lines) for name in ("site", "named", "renamed"))
    policy_path.write_text(good.replace("2/hour", "2/huor"))
    failed = node.admin("reload")
    assert failed.returncode == 1 and "policy.yaml:" in failed.stderr and "huor" in failed.stderr
    assert node.passes(5) == 4


@pytest.mark.threaded
def test_a_reload_may_outlive_its_caller(node):
    for delay in range(40):
        caller = node.connect(door="admin").ask("/v1/reload", "POST", {"Host": "localhost"}, "{}")
        caller.await_being_read()
        time.sleep(delay / 10_000)
        caller.reset()
    wait_until(lambda: node.log.count("reloaded") == 40)
    assert node.admin("reload").returncode == 0


def test_a_listed_client_keeps_the_numbers_that_it_was_last_given(node):
    for _ in range(9):
        node.redis().execute_command("CL.THROTTLE", "k", 6, 1, 3600)
    shown = answer(node, "show", "CL.THROTTLE", "k")
    assert (shown["limit"], shown["remaining"], shown["allowed"]) == (7, 0, False)


def test_a_bad_call_is_refused(service):
    node = service("rules: [{name: all, key: global, limit: 1/s}, {name: free, limit: unlimited}]")
    for route, body, status, words in [
            ("ban", {"rule": "all", "for": "1h"}, 400, "shut everyone out"),
            ("ban", {"rule": "all"}, 400, "and 'for'"), ("pause", {"for": 5}, 400, "a duration"),
            ("show", {"rule": "all", "colour": 1}, 400, "no field 'colour'"),
            ("show", {"rule": "all", "key": {}}, 400, "'key' must be"),
            ("show", {"rule": "free", "key": "::1"}, 409, "unlimited"), ("nope", {}, 404, "route")]:
        refusal = node.post(f"/v1/{route}", body, {"Host": "localhost"}, door="admin")
        assert refusal.status == status and words in refusal.json()["message"]


def test_mistakes_are_named(node):
    for arguments, status, words in [
            (["show", "nope", "k"], 1, "no rule named 'nope'"),
            (["show", "pair", "k"], 1, "It counts each query:user and ip"),
            (["show", "keyed", "sk****#0"], 1, "does not list"), (["ban", "site", "k"], 2, "--for"),
            (["pause", "--for", "5"], 2, "a number and a unit")]:
        result = node.admin(*arguments)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr
    with reserve_port() as dead:
        result = lifeguard("top", "--admin", dead.getsockname()[1])
    assert result.returncode == 1 and "Connection refused" in result.stderr
