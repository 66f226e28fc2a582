"""HTTP/2 from clients and to upstreams, in each pairing with HTTP/1.1."""
import contextlib
import re
import signal
import ssl
import subprocess
import time

import hpack
import pytest

from harness.certificates import Authority
from harness.client import PATIENCE, wait_until
from harness.http2 import CANCEL, HEADERS, INTERNAL_ERROR, SETTINGS, Http2Client, frame
from harness.node import NodeServer, run_node
from harness.pools import await_gauge, await_health, pool_policy
from harness.seed import seeded_random
from harness.upstreams import Nginx, response

pytestmark = pytest.mark.threaded

CHUNKED = "POST /up HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(params=["echo", "echo2"])
def echo(request, start_upstream, tmp_path):
    return start_upstream(NodeServer, request.param, tmp_path)


@pytest.fixture
def echo2(start_upstream, tmp_path):
    return start_upstream(NodeServer, "echo2", tmp_path)


@pytest.fixture
def nginx2(start_upstream, tmp_path):
    """It says GOAWAY after every 150 requests."""
    server = start_upstream(Nginx, tmp_path / "nginx2", "http2", "keepalive_requests 150;")
    server.url = server.url.replace("http", "h2c")
    return server


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=True,
                          timeout=3 * PATIENCE).stdout


def h2load(url, count, *options):
    """Returns how many responses were 2xx, 3xx, 4xx and 5xx."""
    output = run("h2load", "-n", count, *options, url).decode()
    return list(map(int, re.findall(r"(\d+) \dxx", output)))


def tls_policy(tmp_path, more=""):
    authority = Authority(tmp_path)
    files = [authority.issue("other", "other.test"), authority.issue("own")]
    items = ", ".join(f"{{certificate: {pem}, key: {key}}}" for pem, key in files)
    return authority, f"gateway: {{listen: 0, upstream: demo, tls: [{items}], {more}}}\n"


@pytest.mark.parametrize("setting, version", [("", b"2"), ("http2: false", b"1.1")])
def test_curl_is_offered_http2_under_any_certificate(serve, tmp_path, setting, version):
    authority, policy = tls_policy(tmp_path, setting)
    url = f"https://localhost:{serve(policy).port}"
    curl = ["curl", "-sS", "--cacert", authority.path, "-w", " %{http_version}", url]
    assert run(*curl) == b"ok " + version
    assert run(*curl, "--http1.1") == b"ok 1.1"


@pytest.mark.parametrize("cipher, protocol", [("ECDHE-ECDSA-AES128-GCM-SHA256", "h2"),
                                              ("ECDHE-ECDSA-AES128-SHA", "http/1.1")])
def test_http2_is_not_chosen_with_a_cipher_that_it_prohibits(serve, tmp_path, cipher, protocol):
    authority, policy = tls_policy(tmp_path)
    context = ssl.create_default_context(cafile=authority.path)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(cipher)
    context.set_alpn_protocols(["h2", "http/1.1"])
    node, session = serve(policy), None
    for _ in "new", "resumed":
        with node.connect() as plain, context.wrap_socket(
                plain.socket, server_hostname="localhost", session=session) as secure:
            assert (secure.selected_alpn_protocol(), secure.session_reused) == (
                protocol, session is not None)
            session = secure.session


def test_chromium_is_limited_over_http2(serve, tmp_path, browser):
    _, policy = tls_policy(tmp_path)
    node = serve(policy + "rules: [{name: r, match: {path: /api}, quota: 30/year}]")
    browser.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
    browser.get(f"https://localhost:{node.port}/")
    statuses, protocol = browser.execute_script("""
        const calls = Array.from({length: 150}, () => fetch('/api', {method: 'POST', body: 'x'}));
        return Promise.all(calls).then(all => [all.map(each => each.status),
            performance.getEntriesByType('navigation')[0].nextHopProtocol]);""")
    assert (statuses.count(200), statuses.count(429), protocol) == (30, 120, "h2")


def test_the_preface_is_refused_where_http2_is_off(serve):
    with serve("gateway: {listen: 0, upstream: demo, http2: false}").connect() as client:
        assert client.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").read().status == 400


def test_each_of_nodes_streams_is_one_request(serve, echo, any_store):
    node = serve("rules: [{name: r, quota: 250/year}]" + any_store, echo)
    answers = run_node("http2_client.js", {"url": node.url, "paths": ["/"] * 300})
    assert [each["body"] for each in answers if each["status"] == 200] == ["hello"] * 250
    assert sum(each["status"] == 429 for each in answers) == 50
    assert len(echo.handled()) == 250


@pytest.mark.parametrize("upstream", ["nginx", "nginx2"])
@pytest.mark.parametrize("settings", ["", "capacity: 30, queue: {wait: 1m}"])
def test_h2load_gets_exactly_the_limit(serve, request, upstream, settings):
    server = request.getfixturevalue(upstream)
    node = serve(pool_policy(server, settings, "rules: [{name: r, quota: 4000/year}]"))
    assert h2load(node.url, 5000, "-c", 5, "-m", 100) == [4000, 0, 1000, 0]
    assert len(server.seen()) == 4000
    wait_until(lambda: node.metrics()["connections"] == 1)


@pytest.mark.parametrize("size", [100, 100_000])
def test_posts_that_an_upstream_refuses_are_sent_again_once(serve, nginx2, tmp_path, size):
    (tmp_path / "body").write_text("x" * size)
    node = serve("", nginx2)
    assert h2load(node.url, 2000, "-c", 2, "-m", 50, "-d", tmp_path / "body") == [2000, 0, 0, 0]
    seen = nginx2.seen()
    assert len(seen) == 2000 and len({connection for connection, _, _ in seen}) >= 14


def test_a_head_that_is_too_large_for_the_upstream_fails_alone(serve, nginx2):
    node = serve("threads: 1", nginx2)
    with Http2Client(node) as client:
        upload = client.begin("/files/a", "PUT", end=False)
        client.send(upload, bytes(300_000))
        assert node.request(headers={"Cookie": "x" * 5000}).status == 200
        assert node.request(headers={"Cookie": "x" * 12_000}).status == 502
        client.send(upload, b"", end=True)
        assert client.response(upload).status == 201


def test_what_the_upstream_receives(serve, echo):
    node = serve("rules: [{name: r, key: 'cookie:user', match: {header: {Host: a.test}}, "
                 "quota: 1/year}]", echo.url + "/base")
    fields = [("cookie", "x=1"), ("cookie", "user=ann"), ("x-forwarded-for", "10.0.0.1")]
    with Http2Client(node) as client:
        answer = client.request("/a?b", headers=fields, authority="a.test")
        assert client.request(headers=fields, authority="a.test").status == 429
    assert (answer.body, answer["x-ratelimit-remaining"]) == (b"hello", "0")
    assert [value for name, value in answer.fields if name == "set-cookie"] == ["a=1", "b=2"]
    [seen] = echo.handled()
    headers = seen["headers"]
    assert (seen["url"], headers.get(":authority") or headers["host"]) == ("/base/a?b", "a.test")
    assert (headers["cookie"], headers["x-forwarded-for"], headers["via"]) == (
        "x=1; user=ann", "127.0.0.1", "2 lifeguard")
    assert not {"transfer-encoding", "content-length"} & set(headers)


GUARDED = "set_headers: {X-Customer: nobody}"
JUDGED = "rules: [{name: r, key: 'header:X-User', quota: 100/year, cost_header: X-Cost}]"
TRAILERS = {"x-sum": "12", "x_customer": "ann", "x_user": "bob", "authorization": "Bearer x",
            "x-forwarded-for": "10.0.0.1"}


def test_an_http2_client_streams_both_ways_with_trailers(serve, echo):
    with Http2Client(serve(pool_policy(echo, GUARDED, JUDGED))) as client:
        stream = client.begin("/", "POST", end=False)
        for piece in b"one", b"two":
            client.send(stream, piece)
            client.wait(lambda: client.responses[stream].body.endswith(piece))
        client.send_trailers(stream, TRAILERS)
        assert client.response(stream).trailers == [("x-sum", "12"), ("x-cost", "7")]
        assert client.request()["x-ratelimit-remaining"] == "92"


def test_an_http1_client_streams_both_ways_with_trailers(serve, echo):
    node = serve(pool_policy(echo, GUARDED, JUDGED))
    with node.connect() as client:
        assert client.send(CHUNKED + "3\r\none\r\n").read_head().status == 200
        assert client.read_chunk() == b"one"
        lines = "".join(f"{name}: {TRAILERS[name]}\r\n" for name in TRAILERS)
        client.send(f"0\r\n{lines}\r\n")
        assert (client.read_chunk(), client.read_fields()) == (
            b"", [("x-sum", "12"), ("x-cost", "7")])
    assert node.request()["X-RateLimit-Remaining"] == "92"


@pytest.mark.parametrize("upstream", ["nginx", "nginx2"])
@pytest.mark.parametrize("version", ["--http1.1", "--http2-prior-knowledge"])
def test_large_bodies_go_through_intact(serve, request, tmp_path, upstream, version):
    content = seeded_random().randbytes(20 << 20)
    (tmp_path / "file").write_bytes(content)
    url = serve("", request.getfixturevalue(upstream)).url + "/files/a"
    curl = ["curl", "-sS", version, url]
    assert run(*curl, "-T", tmp_path / "file", "-w", "%{http_code}") == b"201"
    assert run(*curl) == content
    assert b"length: %d" % len(content) in run(*curl, "-I").lower()
    assert run("nghttp", url) == content


def test_a_refused_upload_is_stopped(serve, tmp_path):
    (tmp_path / "file").write_bytes(bytes(20 << 20))
    node = serve("rules: [{name: r, quota: 1/year}]")
    node.request()
    output = run("curl", "-sS", "--http2-prior-knowledge", "-T", tmp_path / "file", "-w",
                 "\n%{http_code} %{size_upload}", node.url + "/a")
    status, sent = output.split()[-2:]
    assert b"rate_limit_exceeded" in output and status == b"429" and int(sent) < 1 << 20


def test_a_client_that_goes_on_uploading_is_told_to_stop(serve):
    with Http2Client(serve("deny: [{path: /up}]")) as client:
        answer = client.response(client.begin("/up", "POST", end=False))
        client.wait(lambda: answer.reset is not None)
        assert (answer.status, answer.has_ended, answer.reset) == (403, True, 0)


def test_interim_responses_pass(serve, echo):
    with Http2Client(serve("", echo)) as client:
        assert client.request("/hints").interim == [
            {":status": "103", "link": "</a.css>; rel=preload"}]
        stream = client.begin("/", "POST", {"expect": "100-continue"}, end=False)
        client.wait(lambda: client.responses[stream].interim)
        client.send(stream, b"late", end=True)
        assert client.response(stream).body == b"late"


@pytest.mark.plain_build
def test_streams_that_are_not_read_take_little_memory_and_hold_up_no_other(serve, echo):
    node = serve("threads: 1\ntimeouts: {transfer: 3s}", echo)
    with Http2Client(node) as client:
        client.request()
        idle = node.memory()
        streams = [client.begin("/endless") for _ in range(50)]
        client.unread.update(streams)
        client.wait(lambda: all(len(client.responses[each].body) == 65535 for each in streams))
        assert client.request("/", "POST", body=bytes(5 << 20)).body == bytes(5 << 20)
        assert {client.response(each).reset for each in streams} == {CANCEL}
        assert node.memory("VmHWM") - idle < 50 * (600 << 10)


def test_an_upstream_that_does_not_read_stops_the_upload(serve, echo):
    with Http2Client(serve("", echo)) as client:
        stream = client.begin("/silent", "POST", end=False)
        client.socket.settimeout(1)
        sent = 0
        with contextlib.suppress(TimeoutError):
            while sent < 1 << 30:
                client.send(stream, bytes(1 << 16))
                sent += 1 << 16
        assert sent < 50 << 20


def test_a_reset_reaches_the_other_side(serve, echo):
    with Http2Client(serve("", echo)) as client:
        stream = client.begin("/silent")
        wait_until(echo.handled)
        client.reset(stream)
        wait_until(lambda: {"cancelled": "/silent"} in echo.handled())
        broken = client.request("/broken")
        assert (broken.body, broken.has_ended, broken.reset) == (b"half", False, INTERNAL_ERROR)
        assert client.request().body == b"hello"


def test_streams_share_connections_within_the_upstreams_limit(serve, echo2):
    with Http2Client(serve("threads: 1", echo2)) as client:
        for stream in [client.begin("/silent") for _ in range(35)]:
            assert client.responses[stream].status == 0
        wait_until(lambda: len(echo2.handled()) == 35)
        assert len({each["port"] for each in echo2.handled()}) == 4


def test_a_slow_upstream_times_out_one_stream(serve, echo2):
    node = serve("timeouts: {upstream: 1s}", echo2)
    assert [node.request(path).status for path in ["/silent", "/"]] == [504, 200]


def test_an_upstream_that_dies_fails_its_streams_and_the_next_is_used(serve, echo2, app):
    node = serve(pool_policy([echo2, app], threads=1))
    with Http2Client(node) as client:
        stream = client.begin("/silent", "POST")
        wait_until(echo2.handled)
        echo2.stop()
        assert client.response(stream).status == 502
        assert [client.request("/", "POST", body=b"x").status for _ in range(4)] == [200] * 4
    assert [each.body for each in app.requests] == [b"x"] * 4


def test_an_upstream_without_http2_is_named_and_costs_no_quota(serve, nginx):
    node = serve("rules: [{name: q, quota: 1/year}]", nginx.url.replace("http", "h2c"))
    assert node.statuses(2) == [502, 502]
    node.await_log("does not speak HTTP/2")


def test_an_upstream_that_never_begins_http2_times_out(serve, manual):
    node = serve("timeouts: {connect: 200ms}", manual.url.replace("http", "h2c"))
    assert node.request().status == 504


def test_an_h2_upstream_is_verified_and_checked(serve, start_upstream, tmp_path):
    authority = Authority(tmp_path)
    pem, key = authority.issue("server")
    server = start_upstream(Nginx, tmp_path / "nginx", "ssl http2",
                            f"ssl_certificate {pem}; ssl_certificate_key {key};"
                            "location /version { return 200 $server_protocol; }")
    server.url = f"h2://localhost:{server.port}"
    assert serve(pool_policy(server)).request().status == 502
    node = serve(pool_policy(server, f"upstream_ca: {authority.path}, health: /"))
    assert node.request("/version").body == b"HTTP/2.0"
    wait_until(lambda: "GET /\n" in (server.folder / "access.log").read_text())
    server.stop()
    await_health(node, server, False)


def test_idle_connections_close_on_both_sides(serve, echo2):
    node = serve("threads: 1\ntimeouts: {idle: 300ms, upstream_idle: 300ms}", echo2)
    before = node.descriptors()
    with Http2Client(node) as client:
        assert client.request().status == 200
        assert client.closing_code() == 0
    wait_until(lambda: node.descriptors() == before)


def test_streams_wait_in_the_queue_and_leave_it_when_reset(serve, manual):
    node = serve(pool_policy(manual, "capacity: 1, queue: {wait: 1m}"))
    with Http2Client(node) as client:
        first, left, last = [client.begin(path) for path in ["/first", "/left", "/last"]]
        await_gauge(node, "waiting", 2)
        client.reset(left)
        await_gauge(node, "waiting", 1)
        upstream = manual.accept()
        for stream, path in (first, "/first"), (last, "/last"):
            assert upstream.read().target == path
            upstream.send(response())
            assert client.response(stream).status == 200


def test_each_stream_holds_a_slot(serve, manual, any_store):
    with Http2Client(serve("rules: [{name: r, in_flight: 1}]" + any_store, manual)) as client:
        first = client.begin()
        upstream = manual.accept()
        assert client.request().status == 429
        upstream.read()
        upstream.send(response())
        assert client.response(first).status == 200
        second = client.begin()
        upstream.read()
        upstream.send(response())
        assert client.response(second).status == 200


def test_a_key_is_read_from_a_body_in_several_frames(serve, app):
    with Http2Client(serve("rules: [{name: r, key: 'body:user', quota: 1/year}]", app)) as client:
        bodies = [b'{"pad": "%s", "user": "%s"}' % (b"x" * 200_000, user)
                  for user in [b"ann", b"bob", b"ann"]]
        assert [client.request("/", "POST", {"content-type": "application/json"}, body).status
                for body in bodies] == [200, 200, 429]
    assert [each.body for each in app.requests] == bodies[:2]


def test_streams_count_towards_max_connections(service, manual):
    node = service("max_connections: 3", upstream=manual)
    with Http2Client(node) as client:
        streams = [client.begin() for _ in range(4)]
        assert client.response(streams[3]).status == 503
        assert client.responses[7]["retry-after"] == "1"
        assert node.request().status == 503
        assert node.metrics()["connections_refused_total"] == 2
        for _ in range(3):
            manual.accept().send(response())
        assert [client.response(each).status for each in streams[:3]] == [200] * 3
        wait_until(lambda: node.metrics()["connections"] == 2)


def test_a_shutdown_answers_the_streams_that_were_on_their_way(serve, echo):
    node = serve("", echo)
    with Http2Client(node) as client:
        assert client.request().status == 200
        node.process.send_signal(signal.SIGTERM)
        node.await_log("stopping")
        assert client.request("/slow").body == b"hello"
        assert client.closing_code() == 0
        assert [last for last, _ in client.goaways] == [2 ** 31 - 1, 3]
    assert node.process.wait(PATIENCE) == 0


def test_a_shutdown_lets_a_slow_client_finish_its_download(serve, nginx):
    """The kernel takes the whole response at once, long before the client has read it."""
    (nginx.files / "large").write_bytes(bytes(600_000))
    node = serve("", nginx)
    with Http2Client(node) as client:
        stream = client.begin("/files/large")
        client.state.increment_flow_control_window(1 << 20, stream)
        client.wait(lambda: client.responses[stream].body)
        node.process.send_signal(signal.SIGTERM)
        time.sleep(3)
        assert len(client.response(stream).body) == 600_000
    assert node.process.wait(PATIENCE) == 0


def test_a_shutdown_does_not_wait_long_for_a_client_that_has_stopped_reading(serve, nginx):
    (nginx.files / "large").write_bytes(bytes(600_000))
    node = serve("timeouts: {drain: 5m}", nginx)
    with Http2Client(node) as client:
        stream = client.begin("/files/large")
        client.state.increment_flow_control_window(1 << 20, stream)
        client.wait(lambda: client.responses[stream].body)
        node.process.send_signal(signal.SIGTERM)
        assert node.process.wait(PATIENCE) == 0


def test_a_default_port_does_not_make_host_differ_from_the_authority(serve):
    with Http2Client(serve()) as client:
        assert [client.request(headers={"host": "a.test"}, authority=authority).status
                for authority in ("a.test:80", "a.test:8080")] == [200, 400]


def accept_request(manual):
    """Acts as an HTTP/2 upstream. Returns its socket, and the fields of the first request."""
    upstream = manual.accept().socket
    upstream.sendall(frame(SETTINGS))
    with upstream.makefile("rb") as frames:
        frames.read(24)
        while True:
            header = frames.read(9)
            payload = frames.read(int.from_bytes(header[:3], "big"))
            if header[3] == HEADERS:
                return upstream, hpack.Decoder().decode(payload)


def heads(*blocks, flags=4):
    encoder = hpack.Encoder()
    return b"".join(frame(HEADERS, 1, encoder.encode(block), flags) for block in blocks)


def test_secret_fields_stay_out_of_the_compression_tables(serve, manual):
    with Http2Client(serve("", manual.url.replace("http", "h2c"))) as client:
        stream = client.begin(headers={"x-api-key": "secret"})
        upstream, fields = accept_request(manual)
        assert [field.indexable for field in fields if field[0] == "x-api-key"] == [False]
        upstream.sendall(heads([(":status", "204"), ("x-token", "secret", True)], flags=5))
        fields = client.response(stream).fields
        assert [field.indexable for field in fields if field[0] == "x-token"] == [False]


def test_a_100_is_not_lost_when_another_interim_head_comes_with_it(serve, manual):
    with Http2Client(serve("", manual.url.replace("http", "h2c"))) as client:
        stream = client.begin("/", "POST", {"expect": "100-continue"}, end=False)
        accept_request(manual)[0].sendall(heads([(":status", "100")], [(":status", "103")]))
        client.wait(lambda: client.responses[stream].interim)
        assert client.responses[stream].interim == [{":status": "100"}]
