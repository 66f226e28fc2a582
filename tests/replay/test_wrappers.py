"""Logs as they are kept: compressed, wrapped by syslog or a container, or behind proxies."""
import bz2
import gzip
import json
import lzma
import subprocess

import pytest
from test_formats import COMMON, EXACT, NONE, TEXTS

from harness.logs import START, line, lines, refused

TIME = "2024-03-01T12:00:07.123456789Z"
WRAPPERS = {
    "rfc 5424": lambda text: f"<14>1 {TIME} web1 nginx - - - {text}",
    "rfc 5424 with data": lambda text: rf'<14>1 {TIME} web1 nginx 9 - [a b="\] "][c] {text}',
    "a drain": lambda text: f"271 <190>1 {TIME} host app web.1 - {text}",
    "rfc 3164": lambda text: f"<190>Mar  1 12:00:07 web1 nginx: {text}",
    "journalctl": lambda text: f"Mar 01 12:00:07 web1 nginx[12]: {text}",
    "rsyslog": lambda text: f"2024-03-01T13:00:07.1+01:00 web1 nginx[12]: {text}",
    "heroku logs": lambda text: f"{TIME} app[web.1]: {text}",
    "kubernetes": lambda text: f"{TIME} stdout F {text}",
    "kubectl": lambda text: f"[pod/web-1/nginx] {TIME} {text}",
    "compose": lambda text: f"web-1  | {text}",
    "compose in colour": lambda text: f"\033[36mweb_1  |\033[0m {TIME} {text}",
    "docker": lambda text: json.dumps({"log": text + "\n", "stream": "stdout", "time": TIME}),
    "journald": lambda text: json.dumps({"MESSAGE": text, "_PID": "12"}),
    "two": lambda text: json.dumps({"message": f"{TIME} stderr F {text}", "host": {"name": "a"}}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_any_format_works_in_any_wrapper(replay, wrapper):
    logs = ["".join(WRAPPERS[wrapper](each) + "\n" for each in text.splitlines())
            for text in TEXTS.values()]
    report = replay(EXACT, *logs)
    assert (report["first"], report["last"], report["warnings"]) == (
        "2024-03-01T12:00:00Z", "2024-03-01T12:00:00Z", [])
    assert refused(report) == [("198.51.100.7, 1", len(TEXTS) - 1)]


def test_a_line_without_a_time_has_its_wrapper_s(replay):
    router = ('at=info method=POST path="/a/b?q=1" host=shop.test fwd="198.51.100.7" dyno=web.1 '
              'service=3ms status=401')
    report = replay(EXACT, f"<158>1 {TIME} host heroku router - {router}\n"
                           f"{TIME} heroku[router]: {router}\n")
    assert (report["first"], refused(report)) == ("2024-03-01T12:00:07Z", [("198.51.100.7, 1", 1)])
    assert "no time" in replay(NONE, line(0) + router + "\n")["skipped"][0]["problem"]


@pytest.mark.parametrize("size, wrap", [
    (16384, lambda piece, is_last: json.dumps({"log": piece + "\n" * is_last})),
    (13, lambda piece, is_last: f"{TIME} stdout {'F' if is_last else 'P'} {piece}")])
def test_a_line_that_its_container_has_split_is_joined(replay, size, wrap):
    text = COMMON.replace("q=1", "pad=" + "x" * 40_000 + "&q=1")
    log = "".join(wrap(text[at:at + size], at + size >= len(text)) + "\n"
                  for at in range(0, len(text), size))
    report = replay(EXACT, log * 2)
    assert (report["skipped_lines"], refused(report)) == (0, [("198.51.100.7, 1", 1)])


@pytest.mark.parametrize("write", [
    json.dumps, lambda items: "\ufeff" + json.dumps(items, indent=2).replace("\n", "\r\n"),
    lambda items: "".join(json.dumps(each, indent=1) for each in items)])
def test_json_objects_may_be_in_an_array_or_on_several_lines(replay, write):
    items = [{"time": START + second, "ip": "::1", "path": '/"}{\\', "more": {"a": [{}]}}
             for second in range(30_000)]
    report = replay(NONE, write([*items, {"time": START + 30_000}]).encode())
    assert (report["requests"], report["skipped_lines"]) == (30_000, 1)


def by_program(name):
    return lambda data: subprocess.run([name], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("compress", [
    gzip.compress, bz2.compress, lzma.compress, by_program("zstd"), by_program("lz4")])
def test_a_compressed_log_is_read_whole_or_says_that_it_is_cut_short(replay, compress):
    log = compress(lines(range(3000)).encode()) + compress(lines(range(3000, 6000)).encode())
    assert replay(NONE, log)["requests"] == 6000
    report = replay(NONE, log[:-200])
    assert 2000 < report["requests"] < 6000 and "cut short" in report["warnings"][0]


@pytest.mark.parametrize("command", [["replay", NONE + "\n"], ["suggest"]])
def test_a_file_that_cannot_be_read_is_named_and_the_others_are_used(run, command):
    done = run(*command, "absent", lines([0, 1]), "hello\n", ".", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["requests"], report["skipped_lines"]) == (1, 2, 0)
    assert report["unread_files"] == ["absent", f"file-{len(command) + 2}", "."]
    assert "absent is left out: No such file" in done.stderr and "--format" in done.stderr


CHAINS = [
    line(0, "203.0.113.7, 10.0.0.1"), line(0, "192.0.2.66,203.0.113.7,10.0.0.1"),
    "shop.test:443 " + line(0, "unknown, 203.0.113.7, 10.0.0.2, 10.0.0.1"),
    json.dumps({"time": START, "ClientHost": "203.0.113.7, 10.0.0.1"}) + "\n"]


@pytest.mark.parametrize("log", CHAINS)
def test_a_chain_in_the_client_s_place_is_followed_through_trusted_proxies(replay, log):
    for report in (replay("trusted_proxies: private\n" + NONE, log),
                   replay(NONE, log, "--trusted-proxies", "10.0.0.0/8")):
        assert (refused(report), report["warnings"]) == ([("203.0.113.7", 1)], [])
    report = replay(NONE, log)
    assert refused(report) == [("10.0.0.1", 1)]
    assert "carry X-Forwarded-For" in report["warnings"][0]


@pytest.mark.parametrize("client, count, cause", [
    ("10.0.0.1", 1, "private"), ("162.158.0.1", 1, "Cloudflare"), ("192.0.2.1", 1000, "five")])
def test_replay_warns_when_its_clients_are_proxies(replay, client, count, cause):
    [warning] = replay(NONE, line(0, client) * count)["warnings"]
    assert cause in warning and "--trusted-proxies" in warning
    assert not replay("rules: [{name: a, key: path, limit: 0/s}]", line(0, client))["warnings"]


def test_a_client_that_the_server_has_resolved_and_an_upstream_are_no_proxies(replay):
    assert replay(NONE, line(0, rest=' "198.51.100.7, 10.0.0.1"'))["warnings"] == []
    log = "shop.test " + line(0, "10.0.0.1", rest=' "172.18.0.3:80"')
    assert refused(replay("trusted_proxies: 10.0.0.1\n" + NONE, log)) == [("10.0.0.1", 1)]


def test_a_client_that_is_not_an_address_gets_a_warning(replay):
    [warning] = replay(NONE, line(0) + "web1 nginx - - - " + line(0))["warnings"]
    assert "not an IP address: 1, such as 'nginx' in file-2:2" in warning and "--format" in warning


def test_a_log_too_busy_to_sort_loses_no_line(replay):
    report = replay(NONE, line(1, request="GET /" + "a" * 60_000) * 2400 + line(0))
    assert (report["requests"], report["skipped_lines"]) == (2401, 0)
    assert "too busy" in report["warnings"][0]
