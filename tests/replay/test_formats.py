"""Every log format is parsed into the same request. Logs may be gzipped, piped or out of order."""
import gzip
import json
import os
import pty
import subprocess

import pytest

from harness import PROGRAM
from harness.logs import START, line, lines, refused

NONE = "rules: [{name: all, limit: 0/s}]"
ONE_A_MINUTE = "rules: [{name: all, limit: 1/minute}]"
EXACT = """
    rules:
      - {name: all, match: {method: POST, path: /a/b}, key: [ip, 'query:q'], limit: 1/hour,
         count_status: [401]}
"""
REQUEST = '"POST /a/b?q=1 HTTP/1.1"'
COMMON = f"198.51.100.7 - - [01/Mar/2024:13:00:00 +0100] {REQUEST} 401 12"
TEXTS = {
    "common": COMMON,
    "a user with a space": COMMON.replace("- -", "- Ann Lee"),
    "combined": COMMON + r' "-" "say \"hi\""',
    "unescaped quotes": COMMON + ' "-" "say "hi"!" "-"',
    "virtual host": f'shop.test:443 {COMMON} "-" "curl"',
    "more fields": COMMON + ' "-" "curl" 7 "web@file" "http://10.0.0.2:80" 3ms',
    "haproxy": "Mar  1 12:00:00 lb haproxy[9]: 198.51.100.7:4711 [01/Mar/2024:12:00:00.000] in "
               f"app/one 0/0/1/2/3 401 12 - - ---- 1/1/0/0/0 0/0 {{curl|}} {REQUEST}",
    "envoy": f'[2024-03-01T12:00:00.000Z] {REQUEST} 401 - 0 12 3 2 "198.51.100.7" "curl" "id" '
             '"shop.test" "10.0.0.2:80"',
    "alb": "https 2024-03-01T12:00:00.000000Z app/lb/1 198.51.100.7:4711 10.0.0.2:80 0.0 0.0 0.0 "
           '401 401 1 12 "POST https://shop.test:443/a/b?q=1 HTTP/1.1" "curl" - -',
    "iis": "#Software: IIS\n#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip sc-status\n"
           "2024-03-01 12:00:00 POST /a/b q=1 198.51.100.7 401",
    "w3c, #Date": "#Date: 2024-03-01 00:00:00\n#Fields: time  c-ip cs-method cs-uri sc-status\n"
                  "12:00:00 198.51.100.7 POST /a/b?q=1 401",
    "cloudfront": "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs-uri-query\n"
                  "2024-03-01\t12:00:00\t198.51.100.7\tPOST\t/a/b\t401\tq=1",
    "w3c, quoted": '#Fields: date time cs(User-Agent) c-ip cs-method cs-uri sc-status\n'
                   '2024-03-01 12:00:00 "a ""b"" c" 198.51.100.7 POST "/a/b?q=1" 401',
    "istio": f'[2024-03-01T12:00:00.000Z] {REQUEST} 401 - via_upstream - "-" 0 12 3 2 "-" "curl" '
             '"id" "shop" "10.0.0.2:80" in|80|| 127.0.0.6:41 10.0.0.2:80 198.51.100.7:47 - default',
    "elb": "2024-03-01T12:00:00.000000Z lb 198.51.100.7:4711 10.0.0.2:80 0.0 0.0 0.0 401 401 1 12 "
           '"POST http://shop.test:80/a/b?q=1 HTTP/1.1" "curl" - -',
    "proxy manager": '[01/Mar/2024:12:00:00 +0000] - 502, 401 401 - POST https shop "/a/b?q=1" '
                     '[Client 198.51.100.7] [Length 12] [Gzip -] [Sent-to app] "curl" "-"',
    "proxy manager, standard": '[01/Mar/2024:12:00:00 +0000] 401 - POST http shop.test "/a/b?q=1" '
                               '[Client 198.51.100.7] [Length 12] [Gzip 1.2] "curl" "-"',
    "logpush": json.dumps({
        "ClientIP": "198.51.100.7", "ClientRequestMethod": "POST", "ClientRequestURI": "/a/b?q=1",
        "EdgeEndTimestamp": (START + 9) * 10**9, "EdgeStartTimestamp": START * 10**9,
        "EdgeResponseStatus": 401}),
    "cloudfront, json": json.dumps({
        "date": "2024-03-01", "time": "12:00:00", "c-ip": "198.51.100.7", "cs-method": "POST",
        "cs-uri-stem": "/a/b", "cs-uri-query": "q=1", "sc-status": "401", "x-forwarded-for": "-"}),
    "google": json.dumps({"timestamp": "2024-03-01T12:00:00Z", "httpRequest": {
        "remoteIp": "198.51.100.7", "requestMethod": "POST", "status": 401,
        "requestUrl": "https://shop.test/a/b?q=1"}}),
    "logstash": json.dumps({
        "@timestamp": "2024-03-01T12:00:00Z", "time": 0.003, "clientip": "198.51.100.7",
        "verb": "POST", "request": "/a/b?q=1", "path": "/var/log/access.log", "status": 401}),
    "caddy": json.dumps({"ts": START + 0.0, "status": 401, "request": {
        "remote_ip": "10.0.0.1", "client_ip": "198.51.100.7", "method": "POST", "uri": "/a/b?q=1",
        "headers": {"User-Agent": ["curl"]}}}),
    "traefik": json.dumps({
        "StartUTC": "2024-03-01T12:00:00.000000000Z", "time": "2024-03-01T12:00:09Z",
        "ClientHost": "198.51.100.7", "RequestMethod": "POST", "RequestPath": "/a/b?q=1",
        "DownstreamStatus": "401"}),
    "nginx": json.dumps({"time_local": "01/Mar/2024:12:00:00 +0000", "remote_addr": "198.51.100.7",
                         "request": REQUEST.strip('"'), "status": "401"}),
    "ours": json.dumps({"time": START, "ip": "198.51.100.7", "method": "POST", "path": "/a/b?q=1",
                        "status": 401}),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_format_is_recognised(replay, name, start, end):
    report = replay(EXACT, (start + (TEXTS[name] + "\n").replace("\n", end) * 2).encode())
    assert (report["first"], report["skipped_lines"]) == ("2024-03-01T12:00:00Z", 0)
    assert refused(report) == [("198.51.100.7, 1", 1)]


def test_other_json_names_are_given_with_field(run, replay):
    log = json.dumps({"when": START * 1000, "peer": {"at": "::1"}, "token": "t"}) + "\n"
    assert "--field time=NAME" in run("replay", NONE + "\n", log).stderr
    assert run("replay", NONE + "\n", log, "--field", "colour=x").returncode == 2
    report = replay("rules: [{name: all, key: 'header:Team', limit: 0/s}]", log, "--field",
                    "time=when", "--field", "ip=peer.at", "--field", "header:Team=token")
    assert (report["first"], refused(report)) == ("2024-03-01T12:00:00Z", [("t", 1)])


@pytest.mark.parametrize("log", [
    "#Fields: date time c-ip cs(User-Agent)\n2024-03-01 12:00:00 ::1 a+b",
    "#Fields: date time c-ip cs(User-Agent)\n2024-03-01\t12:00:00\t::1\ta%2520b",
    json.dumps({"msec": f"{START}.000", "remote_addr": "::1", "http_user_agent": "a b"}),
    json.dumps({"time": START * 10**9, "ClientHost": "::1", "request_User-Agent": "a b"})])
def test_a_logged_header_is_decoded(replay, log):
    report = replay("rules: [{name: a, key: 'header:User-Agent', limit: 0/s}]", log + "\n")
    assert (report["first"], refused(report)) == ("2024-03-01T12:00:00Z", [("a b", 1)])


@pytest.mark.parametrize("members, problem", [
    ({"rule": "a", "operation": "x"}, "'operation'"), ({"rule": "a", "cost": -1}, "'cost'"),
    ({"rule": "a", "key": {}}, "'key'"), ({"ip": "x" * 300}, "neither an address"),
    ({"ip": ["::1", "::2"]}, "list of requests"),
    ({}, "no client address"), ({"ip": "::1", "more": [0] * 20_000}, "too many values")])
def test_a_json_line_that_makes_no_sense_says_why(replay, members, problem):
    log = line(0) + json.dumps({"time": START, **members}) + "\n"
    assert problem in replay(NONE, log)["skipped"][0]["problem"]


def test_clients_are_addresses_networks_or_host_names(replay):
    clients = ["2001:db8::1", "2001:db8::2", "Pool.Example.test", "pool.example.test", "other.test"]
    report = replay(ONE_A_MINUTE, "".join(line(0, client) for client in clients))
    assert sorted(refused(report)) == [("2001:db8::/64", 1), ("pool.example.test", 1)]


def test_a_logged_forwarded_for_is_believed_only_from_a_trusted_proxy(replay):
    log = line(0, "10.0.0.1", rest=' "203.0.113.9"')
    assert refused(replay(NONE, log)) == [("10.0.0.1", 1)]
    assert refused(replay("trusted_proxies: private\n" + NONE, log)) == [("203.0.113.9", 1)]


def test_junk_is_a_request_that_fits_no_particular_path(replay):
    log = "".join(line(0, request=junk) for junk in ["", "-", r"\x16\x03\x01", "GET /\xff"])
    report = replay("rules: [{name: all, limit: 0/s}, {name: home, match: {path: /}, limit: 0/s}]",
                    log.encode("latin-1"))
    assert [rule["refused"] for rule in report["rules"]] == [4, 0]


def test_files_merge_by_time_in_any_order_gzipped_or_piped(decisions, replay):
    first, second = lines([0, 20, 40]), gzip.compress(lines([10, 30]).encode())
    for logs in (first, second), (second, first):
        assert [each["at"] // 10**6 - START for each in decisions(NONE, *logs)] == [
            0, 10, 20, 30, 40]
    assert replay(NONE, second, "-", input=first)["requests"] == 5


def test_five_minutes_of_disorder_are_put_right_and_equal_times_keep_their_order(decisions):
    policy = ("rules: [{name: a, match: {path: /a}, limit: 0/s},"
              " {name: b, match: {path: /b}, limit: 0/s}]")
    log = lines(range(30_000)) + "".join(line(29_699, request=f"GET /{path}") for path in "baab")
    answers = decisions(policy, log)
    assert [each["rule"] for each in answers[29_700:29_704]] == list("baab")


def test_a_line_that_comes_too_late_is_counted_and_explained(replay):
    report = replay(NONE, lines(range(30_000)) + line(5))
    assert (report["requests"], report["skipped_lines"]) == (30_000, 1)
    assert "out of order" in report["warnings"][0]


def test_one_line_from_the_future_costs_no_others(replay):
    future = line(10**8)
    report = replay(NONE, future + lines(range(30_000)), lines(range(30_000)))
    assert (report["requests"], report["skipped_lines"]) == (60_001, 0)
    assert replay(NONE, lines(range(30_000)) + future + line(29_990))["skipped_lines"] == 0


def test_unreadable_lines_are_counted_and_the_first_shown_with_numbers(run):
    log = line(0) + "\033[2Jnonsense?secret\n" + "x" * 2**21 + "\n" + "a=secret\n" + "{\n" * 8
    done = run("replay", NONE + "\n", log + line(1))
    assert done.stdout.startswith("2 requests") and "Lines skipped: 11." in done.stdout
    assert r"file-2:2: it is not a request in a known format: \x1b[2Jnonsense" in done.stdout
    assert "file-2:3: it is longer than 1 MiB" in done.stdout
    assert done.stdout.count("file-2:") == 5 and "secret" not in done.stdout


def test_a_file_that_cannot_be_read_is_an_error_that_says_why(run):
    for log, words in [("hello\n", "HAProxy, Envoy"), (b"", "HAProxy, Envoy"),
                       (line(0).encode("utf-16"), "UTF-8"), ("absent", "No such file"),
                       (".", "Is a directory"), (line(0).replace("\n", "\r").encode() * 2, "CR")]:
        done = run("replay", NONE + "\n", log)
        assert (done.returncode, done.stdout) == (1, "") and words in done.stderr


def test_a_gzip_file_cut_short_gives_what_it_has_with_a_warning(replay):
    report = replay(NONE, gzip.compress(lines(range(5000)).encode())[:-400])
    assert 3000 < report["requests"] < 5000 and "cut short" in report["warnings"][0]


def test_a_small_gzip_file_cut_short_and_a_wrong_checksum_get_a_warning(replay):
    small, large = (gzip.compress(lines(range(count)).encode()) for count in (500, 5000))
    for log in small[:-200], large[:-8] + bytes(4) + large[-4:]:
        report = replay(NONE, log)
        assert report["requests"] > 300 and "damaged" in report["warnings"][0]


def test_only_a_terminal_gets_a_progress_bar(run, tmp_path):
    assert run("replay", NONE + "\n", line(0) * 70_000).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "replay", "file-1", "file-2"], cwd=tmp_path, stderr=theirs, check=True)
    assert b"####] 100%" in os.read(ours, 4096)
