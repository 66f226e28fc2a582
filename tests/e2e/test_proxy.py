"""The gateway as a reverse proxy."""
import asyncio
import contextlib
import glob
import os
import signal
import socket
import time

import pytest
import websockets

from harness.client import encode_request, wait_until
from harness.seed import seeded_random
from harness.upstreams import Scripted, reserve_port, response

CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
UPLOAD = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"


def test_pipelined_requests_are_answered_in_order_over_one_pooled_connection(serve, nginx):
    gateway = serve("threads: 1\nrules: [{name: a, match: {path: /no}, limit: 0/s}]", nginx)
    targets = [f"/about/{i}" if i % 3 else "/no" for i in range(300)]
    with gateway.connect() as client:
        client.send(b"".join(map(encode_request, targets)))
        for target in targets:
            answer = client.read()
            assert answer.status == (429 if target == "/no" else 200)
            assert target == "/no" or answer.body.endswith(target.encode())
    assert gateway.request().body == b"hello"
    assert len({connection for connection, _, _ in nginx.seen()}) == 1


def test_what_the_upstream_receives(serve, app):
    serve("", app).request("//A/%2e./b;c?q=é", "POST", body="data", headers={
        "Connection": "keep-alive, X-Hop, Host, Content-Length", "X-Hop": "1", "Keep-Alive": "5",
        "TE": "trailers", "Proxy-Connection": "x", "Upgrade": "h2c", "X-Kept": "a  b", "Empty": "",
        "X-Forwarded-For": "1.2.3.4", "X_Forwarded_For": "1.2.3.4", "X-Forwarded-Proto": "https",
        "X-Forwarded-Host": "evil", "Forwarded": "for=1.2.3.4"})
    [request] = app.requests
    assert (request.line, request.body) == ("POST //A/%2e./b;c?q=é HTTP/1.1", b"data")
    assert request.fields == [
        ("Host", "example.test"), ("X-Kept", "a  b"), ("Empty", ""),
        ("X-Forwarded-For", "127.0.0.1"), ("X-Forwarded-Proto", "http"),
        ("X-Forwarded-Host", "example.test"), ("Via", "1.1 lifeguard"), ("Content-Length", "4")]


def test_a_trusted_proxys_values_are_kept(serve, app):
    serve("trusted_proxies: [127.0.0.1]", app).request(headers=[
        ("X-Forwarded-For", "192.0.2.1"), ("X-Forwarded-For", "192.0.2.2"),
        ("X-Forwarded-Proto", "https"), ("X-Forwarded-Host", "shop.test")])
    assert [app.requests[0][f"X-Forwarded-{name}"] for name in ("For", "Proto", "Host")] == [
        "192.0.2.1, 192.0.2.2, 127.0.0.1", "https", "shop.test"]


@pytest.mark.parametrize("rest, forwarded", [("/a?b", "/a?b"), ("", "/"), ("?b", "/?b")])
def test_an_absolute_target_replaces_host(serve, app, rest, forwarded):
    serve("", app).request(f"http://other.test:81{rest}")
    assert (app.requests[0].target, app.requests[0]["Host"]) == (forwarded, "other.test:81")


def test_routes(serve, nginx, app):
    gateway = serve(f"""
        gateway:
          listen: 0
          routes:
            - {{match: {{path: /app/**}}, upstream: "{app.url}/prefix/"}}
            - {{match: {{host: static.test}}, upstream: "{nginx.url}"}}
    """)
    assert gateway.request("/app/x", headers={"Host": "static.test"}).status == 200
    assert gateway.request("/y", headers={"Host": "static.test"}).status == 200
    assert gateway.request("/z").status == 404
    assert [request.target for request in app.requests] == ["/prefix/app/x"]
    assert [target for _, _, target in nginx.seen()] == ["/y"]


def test_large_bodies_go_through_nginx_intact(serve, nginx):
    content = seeded_random().randbytes(20 << 20)
    with serve("", nginx).connect() as client:
        assert client.request("/files/a", "PUT", body=content).status == 201
        client.send("PUT /files/b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
        for start in range(0, len(content), 70001):
            piece = content[start:start + 70001]
            client.send(b"%x;ext=1\r\n%s\r\n" % (len(piece), piece))
        assert client.send("0\r\nX-Trailer: 1\r\n\r\n").read().status == 201
        assert client.request("/files/a", "HEAD")["Content-Length"] == str(len(content))
        assert client.request("/files/a").body == content
        answer = client.request("/files/b")
        assert answer.body == content
        assert client.request("/files/b", headers={"If-None-Match": answer["ETag"]}).status == 304
        assert client.request().body == b"hello"


@pytest.mark.parametrize("connection, passed", [
    (["x-hop"], [("X-Kept", "2")]),
    (["x" * 1019, "x-hop"], [("X-Kept", "2")]),
    (["x" * 1020, "x-hop"], []),
], ids=["short", "at the limit", "too long to search"])
def test_a_trailer_that_connection_names_is_not_passed_on(serve, manual, connection, passed):
    rest = ("".join(f"Connection: {value}\r\n" for value in connection) +
            "Transfer-Encoding: chunked\r\n\r\n0\r\nX-Hop: 1\r\nX-Kept: 2\r\n\r\n")
    with serve("", manual).connect() as client:
        client.send("POST / HTTP/1.1\r\nHost: a\r\n" + rest)
        upstream = manual.accept()
        assert upstream.read().trailers == passed
        upstream.send("HTTP/1.1 200 OK\r\n" + rest)
        assert client.read().trailers == passed


def send_until_blocked(connection):
    connection.socket.settimeout(0.5)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < 1 << 30:
            sent += connection.socket.send(bytes(1 << 20))
    connection.socket.settimeout(20)
    return sent


@pytest.mark.plain_build
def test_a_slow_reader_slows_the_sender_in_both_directions(serve, manual):
    gateway = serve("", manual)
    idle = gateway.memory()
    with gateway.connect() as client:
        client.ask("/", "POST", {"Content-Length": 1 << 40})
        upstream = manual.accept()
        upstream.read_head()
        uploaded = send_until_blocked(client)
        upstream.send(f"HTTP/1.1 200 OK\r\nContent-Length: {1 << 40}\r\n\r\n")
        downloaded = send_until_blocked(upstream)
        assert max(uploaded, downloaded) < 100 << 20
        assert gateway.memory("VmHWM") - idle < 4 << 20
        assert upstream.read_exactly(uploaded) == bytes(uploaded)
        assert client.read_head().status == 200
        assert client.read_exactly(downloaded) == bytes(downloaded)


def test_events_and_uploads_are_passed_on_as_they_come(serve, manual):
    with serve("", manual).connect() as client:
        client.send(UPLOAD + "3\r\none\r\n")
        upstream = manual.accept()
        upstream.read_head()
        assert upstream.read_chunk() == b"one"
        client.send("0\r\n\r\n")
        assert (upstream.read_chunk(), upstream.read_fields()) == (b"", [])
        upstream.send(CHUNKED)
        assert client.read_head()["Date"]
        for event in b"data: 1\n\n", b"data: 2\n\n":
            upstream.send(b"9\r\n%s\r\n" % event)
            assert client.read_chunk() == event
        upstream.send("0\r\nX-Sum: 12\r\n\r\n")
        assert (client.read_chunk(), client.read_fields()) == (b"", [("X-Sum", "12")])


def test_a_client_who_leaves_a_quiet_stream_frees_the_upstream(serve, manual):
    client = serve("", manual).connect().ask()
    upstream = manual.accept()
    upstream.read()
    upstream.send(CHUNKED)
    client.read_head()
    client.close()
    assert upstream.is_closed()


def test_a_client_who_only_finished_sending_gets_the_answer(serve, nginx):
    (nginx.files / "big").write_bytes(bytes(5 << 20))
    with serve("", nginx).connect() as client:
        client.send(encode_request("/files/big") + encode_request())
        client.socket.shutdown(socket.SHUT_WR)
        assert (len(client.read().body), client.read().body) == (5 << 20, b"hello")
        assert client.is_closed()


def test_interim_responses_and_expect(serve, manual):
    with serve("", manual).connect() as client:
        client.ask("/", "POST", {"Expect": "100-continue", "Content-Length": 4})
        upstream = manual.accept()
        assert upstream.read_head()["Expect"] == "100-continue"
        upstream.send("HTTP/1.1 100 Continue\r\n\r\n")
        assert client.read().status == 100
        client.send("data")
        assert upstream.read_exactly(4) == b"data"
        upstream.send("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + response(204, ""))
        assert client.read()["Link"] == "</a>"
        final = client.read()
        assert (final.status, final["Content-Length"]) == (204, None)


def test_expect_gets_the_refusal_at_once_and_the_demo_says_continue(serve):
    gateway = serve("rules: [{name: a, limit: 1/hour}]")
    headers = {"Expect": "100-continue", "Content-Length": 4}
    with gateway.connect() as client:
        assert client.ask("/", "POST", headers).read().status == 100
        assert client.send("data").read().status == 200
        refusal = client.ask("/", "POST", headers).read()
        assert (refusal.status, refusal["Connection"]) == (429, "close")


@pytest.mark.parametrize("size", [10, 200_000, 50 << 20])
def test_the_429_arrives_in_the_middle_of_an_upload(serve, app, size):
    gateway = serve("rules: [{name: a, match: {method: POST}, limit: 0/s}]", app)
    with gateway.connect() as client:
        assert client.ask("/", "POST", {"Content-Length": size}).send("x").read().status == 429
    with gateway.connect() as client:
        answer = client.request("/", "POST", body=(encode_request("/smuggled") * size)[:size]
                                if size < 1 << 20 else bytes(size))
        assert answer.status == 429
        assert client.is_closed() if answer["Connection"] else client.request().status == 200
    assert [request.target for request in app.requests] == (["/"] if size < 1 << 20 else [])


def test_an_early_answer_from_the_upstream_reaches_an_uploading_client(serve, manual):
    with serve("", manual).connect() as client:
        client.ask("/", "POST", {"Content-Length": 30 << 20})
        with manual.accept() as upstream:
            upstream.read_head()
            upstream.send(response(413))
        assert client.send(bytes(30 << 20)).read().status == 413


def test_http_1_0(serve, start_upstream):
    upstream = start_upstream(Scripted, lambda request: response() if request.target == "/" else (
        "HTTP/1.1 103 Early Hints\r\n\r\n" + CHUNKED + "2\r\nhi\r\n0\r\n\r\n"))
    gateway = serve("", upstream)
    with gateway.connect() as client:
        kept = client.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read()
        assert (kept.body, kept["Connection"]) == (b"hello", "keep-alive")
        last = client.send("GET /chunks HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read()
        assert (last.body, last["Transfer-Encoding"], last["Connection"]) == (b"hi", None, "close")
    with gateway.connect() as client:
        assert client.send("GET / HTTP/1.0\r\n\r\n").read().status == 200 and client.is_closed()
    assert upstream.requests[0]["Host"] == f"127.0.0.1:{upstream.port}"


def test_a_response_that_runs_to_the_close_keeps_the_clients_connection(serve, manual):
    with serve("", manual).connect() as client:
        for _ in range(2):
            client.ask()
            with manual.accept() as upstream:
                upstream.read()
                upstream.send("HTTP/1.0 200 OK\r\n\r\nall of it")
            assert client.read().body == b"all of it"


@pytest.mark.parametrize("ending", ["close", "reset"])
@pytest.mark.parametrize("start", [CHUNKED + "2\r\nhi\r\n", response()[:-1]])
def test_a_response_cut_short_never_looks_complete(serve, manual, start, ending):
    with serve("", manual).connect() as client:
        client.ask()
        upstream = manual.accept()
        upstream.read()
        head = upstream.send(start) and client.read_head()
        getattr(upstream, ending)()
        with pytest.raises(EOFError):
            client.read_body(head)


@pytest.mark.parametrize("reply", [
    "", "nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n", "HTTP/1.1 200 OK\r\nA: " + "b" * 70000,
    "HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"], ids=range(6))
def test_a_bad_response_is_502(serve, manual, reply):
    with serve("", manual).connect() as client:
        client.ask()
        with manual.accept() as upstream:
            upstream.read()
            upstream.send(reply)
        assert client.read().status == 502


def test_an_unreachable_upstream_is_502_and_a_slow_one_504(serve, manual):
    with reserve_port() as closed:
        gateway = serve("", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert gateway.statuses(3) == [502] * 3
    assert gateway.log.count("Connection refused") == 1
    assert serve("timeouts: {upstream: 200ms}", manual).request().status == 504


@pytest.mark.parametrize("method, status", [("GET", 200), ("PUT", 200), ("POST", 502)])
def test_only_a_safe_request_is_resent_on_a_stale_connection(serve, manual, method, status):
    with serve("", manual).connect() as client:
        client.ask()
        with manual.accept() as upstream:
            upstream.read()
            upstream.send(response())
            client.read()
            client.ask("/", method, body="data")
            upstream.read()
        if status == 200:
            second = manual.accept()
            assert second.read().body == b"data"
            second.send(response())
        assert client.read().status == status
        assert len(manual.connections) == 1 + (status == 200)


def test_what_an_idle_upstream_connection_says_is_not_the_next_response(serve, manual):
    """The node is stopped, so that it finds the request and the upstream's words at once."""
    node = serve("threads: 1", manual)
    with node.connect().ask() as client, manual.accept() as old:
        old.read()
        old.send(response())
        client.read()
        node.process.send_signal(signal.SIGSTOP)
        os.waitpid(node.pid, os.WUNTRACED)
        client.ask()
        old.send(response(408))
        node.process.send_signal(signal.SIGCONT)
        new = manual.accept()
        new.read()
        new.send(response())
        assert client.read().status == 200


def test_an_idle_upstream_connection_is_closed_and_a_silent_response_cut_off(serve, manual):
    gateway = serve("timeouts: {upstream: 1s}", manual)
    clients = [gateway.connect().ask() for _ in range(2)]
    kept, silent = manual.accept(), manual.accept()
    kept.read()
    kept.send(response())
    silent.send(response()[:-1])
    assert [client.read_head().status for client in clients] == [200] * 2
    gateway.await_log("fell silent in the middle")
    assert kept.is_closed()


def test_websockets(serve):
    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def talk():
        async with websockets.serve(echo, "127.0.0.1", 0, max_size=None) as server:
            port = server.sockets[0].getsockname()[1]
            gateway = serve("rules: [{name: a, limit: 1/hour}]", f"http://127.0.0.1:{port}")
            url = f"ws://127.0.0.1:{gateway.port}/"
            async with websockets.connect(url, max_size=None) as peer:
                for message in "hi", seeded_random().randbytes(3 << 20), "bye":
                    await peer.send(message)
                    assert await peer.recv() == message
            with pytest.raises(websockets.InvalidHandshake, match="429"):
                await websockets.connect(url)

    asyncio.run(asyncio.wait_for(talk(), 30))


def test_a_clients_last_bytes_reach_the_server_of_a_tunnel_that_is_closing(serve, manual):
    gateway = serve("threads: 1", manual)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with gateway.connect().ask(headers=upgrade) as client, manual.accept() as upstream:
        upstream.read_head()
        upstream.send("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        assert client.read_head().status == 101
        # The gateway is stopped, so that it finds the bytes and the close at the same time.
        gateway.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, gateway.process.pid, os.WSTOPPED)
        client.send("last")
        upstream.socket.shutdown(socket.SHUT_WR)
        gateway.process.send_signal(signal.SIGCONT)
        assert upstream.read_exactly(4) == b"last"


@pytest.mark.plain_build
def test_every_address_is_tried_and_a_changed_name_is_followed(serve, start_upstream, tmp_path):
    with reserve_port() as closed:
        port = closed.getsockname()[1]
        servers = {host: start_upstream(Scripted, lambda _, host=host: response(body=host), host,
                                        port)
                   for host in ("::1", "127.0.0.2", "127.0.0.3")}
        hosts = tmp_path / "hosts"
        hosts.write_text("127.0.0.1 app.test\n::1 app.test\n")
        gateway = serve("", f"http://app.test:{port}", env={
            "LD_PRELOAD": glob.glob("/usr/lib/*/libnss_wrapper.so")[0],
            "NSS_WRAPPER_HOSTS": str(hosts)})
        assert gateway.request().body == b"::1"

        # nss_wrapper rereads the hosts file only if its modification time, in seconds, has changed.
        time.sleep(1.1)
        hosts.write_text("127.0.0.2 app.test\n")
        servers["::1"].stop()
        assert gateway.request().body == b"127.0.0.2"

        time.sleep(1.1)
        hosts.write_text("127.0.0.3 app.test\n")
        wait_until(lambda: gateway.request().body == b"127.0.0.3", "the new address")


@pytest.mark.parametrize("setting, headers", [("timeouts: {upstream_idle: 500ms}", {}),
                                              ("timeouts: {upstream_idle: 1h}",
                                               {"Keep-Alive": "max=9, timeout=1"})])
def test_an_idle_connection_is_closed_before_the_upstream_would(serve, manual, setting, headers):
    with serve(setting, manual).connect().ask() as client:
        upstream = manual.accept()
        upstream.read()
        upstream.send(response(headers=headers))
        assert client.read().status == 200
        upstream.socket.settimeout(3)
        assert upstream.is_closed()
