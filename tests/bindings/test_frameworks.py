"""The middleware in real frameworks and servers, with several workers. See apps/."""
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.client import connect, wait_until
from harness.upstreams import is_listening, reserve_port

pytestmark = pytest.mark.bindings

APPS = Path(__file__).with_name("apps")
GUNICORN = f"{sys.executable} -m gunicorn --bind 127.0.0.1:PORT --workers WORKERS"
UVICORN = (f"{sys.executable} -m uvicorn --port PORT --workers WORKERS --no-proxy-headers "
           "--log-level warning")
COMMANDS = {
    "flask": f"{GUNICORN} --threads 3 flask_app:app",
    "django": f"{GUNICORN} --threads 3 --preload django_app:wsgi_app()",
    "django asgi": f"{UVICORN} --factory django_app:asgi_app",
    "fastapi": f"{UVICORN} fastapi_app:app",
    **{name: f"node {APPS}/node_app.js {name} PORT WORKERS"
       for name in ("express", "express5", "fastify")}}
ONE_OF_EACH = ["flask", "fastapi", "express", "fastify"]


class Application:
    def __init__(self, framework, folder, env, workers=1, **options):
        self.started = folder / "started"
        with reserve_port() as holder:
            self.port = holder.getsockname()[1]
            command = COMMANDS[framework].replace("PORT", str(self.port))
            self.process = subprocess.Popen(
                command.replace("WORKERS", str(workers)).split(), cwd=folder,
                start_new_session=True, env={**env, "PYTHONPATH": f"{env['PYTHONPATH']}:{APPS}",
                                             "OPTIONS": json.dumps(options)})
            wait_until(lambda: is_listening(self.port), framework)

    def request(self, path="/", source="127.0.0.1", **headers):
        with connect(self.port, source) as client:
            return client.request(path, headers={
                name.replace("_", "-"): value for name, value in headers.items()})

    def statuses(self, count, *args, **headers):
        return [self.request(*args, **headers).status for _ in range(count)]

    @contextlib.contextmanager
    def busy_with(self, path, source="127.0.0.1"):
        with connect(self.port, source).ask(path) as client:
            wait_until(self.started.exists, "the handler")
            yield client
            self.started.unlink()

    def stop(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def start(start_upstream, tmp_path, env):
    return lambda framework, **options: start_upstream(Application, framework, tmp_path, env,
                                                       **options)


def rate_headers(answer):
    return {name.lower(): value for name, value in answer.fields
            if re.search("ratelimit|retry", name, re.I)}


@pytest.mark.parametrize("framework", COMMANDS)
def test_four_workers_share_each_limit_with_no_server(start, framework):
    app = start(framework, workers=4, limit="100/hour")
    with ThreadPoolExecutor(12) as clients:
        workers = set()
        sources = (f"127.0.{n // 250 + 1}.{n % 250 + 1}" for n in range(60_000))
        wait_until(lambda: workers.update(clients.map(
            lambda source: app.request("/", source).body, [next(sources) for _ in range(12)]))
            or len(workers) == 4, "all workers")
        answers = list(clients.map(lambda _: app.request("/", "127.0.0.9"), range(400)))
    admitted = [answer for answer in answers if answer.status == 200]
    assert sorted(int(each["X-RateLimit-Remaining"]) for each in admitted) == list(range(100))
    refused = app.request("/", "127.0.0.9")
    assert refused.status == 429 and refused.json() == {
        "error": "rate_limit_exceeded", "message": refused.json()["message"], "rule": "100/hour",
        "retry_after": int(refused["Retry-After"])}

    assert app.statuses(1, "/health", "127.0.0.9") == [200]
    assert [app.request(path, "127.0.0.9").status
            for path in ("/static/a", "/static/../a", "/healthy")] == [404, 429, 429]
    assert app.statuses(1, "/", "127.0.0.9", X_Forwarded_For="192.0.2.1") == [429]
    assert app.statuses(1, "/", "127.0.0.2", X_Forwarded_For="192.0.2.1, 127.0.0.9") == [429]

    logins = [app.request("/login", "127.0.0.2", X_Forwarded_For=f"2001:db8:0:{network}::{n}")
              for n, network in enumerate([1, 1, 1, 2])]
    assert [(each.status, each["X-RateLimit-Remaining"]) for each in logins] == [
        (200, "1"), (200, "0"), (429, "0"), (200, "1")]
    assert app.statuses(2, "/user", X_User="127.0.0.1") == [200, 402]
    assert app.statuses(1, "/user") == [200]
    own = app.request("/user")
    assert own.status == 402 and b"wait 2" in own.body and int(own["Retry-After"]) <= 60

    begun = time.monotonic()
    assert app.statuses(4, "/paced") == [200] * 4 and time.monotonic() - begun >= 0.3

    with app.busy_with("/slow"):
        assert app.statuses(2, "/broken") == [429, 429]
    for _ in range(2):
        wait_until(lambda: app.request("/broken").status == 500, "the slot")


@pytest.mark.parametrize("framework", ONE_OF_EACH)
def test_a_slot_lasts_until_the_response_ends_or_its_client_leaves(start, framework):
    app = start(framework, in_flight=1)
    for source, leaves in ("127.0.0.3", False), ("127.0.0.4", True):
        with app.busy_with("/stream", source) as client:
            assert client.read_head().status == 200 and app.request("/", source).status == 429
            if leaves:
                client.close()
        wait_until(lambda: app.request("/", source).status == 200, "the slot")


@pytest.mark.parametrize("framework", ["flask", "express"])
def test_the_default_file_outlives_a_restart_and_is_private(start, framework, tmp_path, env):
    assert start(framework, limit="3/hour").statuses(2) == [200, 200]
    assert start(framework, limit="3/hour").statuses(2) == [200, 429]
    file, = tmp_path.glob("lifeguard-*/*")
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)

    file.parent.chmod(0o777)
    program = {"flask": [sys.executable, "-c", "from lifeguard_limiter.wsgi import *\n"
                         "RateLimitMiddleware(None, '1/s')"],
               "express": ["node", "-e", "require('lifeguard-limiter').rateLimit({limit: '1/s'})"]}
    assert "only this user" in subprocess.run(program[framework], env=env, stderr=subprocess.PIPE,
                                              text=True).stderr


@pytest.mark.parametrize("framework, styles",
                         [*zip(ONE_OF_EACH, [["ietf-10"], ["ietf-06"]] * 2)])
def test_a_gateway_shares_the_counter_and_sends_the_same_headers(start, serve, server, framework,
                                                                 styles):
    styles = ["x-ratelimit", *styles]
    gateway = serve(f"""
        headers: {styles}
        trusted_proxies: [127.0.0.2]
        store: {{redis: {{url: '{server.url}', prefix: shop, timeout: 10s}}, secret: {'s' * 32}}}
        rules: [{{name: api, key: ip, limit: 4/hour}}]""")
    gateway.await_log("connected to Redis")
    app = start(framework, limit="4/hour", name="api", redis=server.port, prefix="shop",
                secret="s" * 32, headers=styles, timeout=10)
    client = {"X-Forwarded-For": "2001:db8::1"}

    def ask_both():
        return [rate_headers(answer) for answer in (
            app.request("/", "127.0.0.2", X_Forwarded_For="2001:DB8::2"),
            gateway.request(headers=client, source="127.0.0.2"))]
    assert [each["x-ratelimit-remaining"] for each in ask_both() + ask_both()] == list("3210")
    # The two answers differ if a second ends between them.
    ours, _ = wait_until(lambda: (both := ask_both())[0] == both[1] and both, "equal headers")
    assert {"retry-after", "x-should-retry", "ratelimit-policy"} < ours.keys()


@pytest.mark.parametrize("framework, on_failure, statuses", [
    ("flask", "local", [200, 429, 429]), ("fastapi", "closed", [503] * 3),
    ("express", "open", [200] * 3), ("fastify", "closed", [503] * 3)])
def test_a_frozen_redis(start, server, framework, on_failure, statuses):
    app = start(framework, limit="2/hour", redis=server.port, on_failure=on_failure, timeout=0.5)
    assert app.request()["X-RateLimit-Remaining"] == "1"
    with server.frozen():
        answers = [app.request() for _ in statuses]
    assert [each.status for each in answers] == statuses
    if on_failure == "closed":
        assert (answers[0]["Retry-After"], answers[0].json()["error"]) == ("1", "store_unavailable")
    wait_until(lambda: app.request().status == 429, "Redis to be used again")


@pytest.mark.parametrize("source", ["given", "customer"])
def test_a_limiter_shares_a_named_rule_s_counter(package, service, server, source):
    node = service(f"""
        store: {{redis: {{url: '{server.url}', timeout: 10s}}}}
        customers: {{acme: {{keys: [secret]}}}}
        rules: [{{name: a, key: {source}, limit: 500/hour, ban: 1h}},
                {{name: b, key: {source}, in_flight: 1}}]""")
    node.await_log("connected to Redis")
    options = {"store": server.client, "source": source, "timeout": 10}
    limiter = package.Limiter("500/hour", name="a", **options)
    limiter.take("acme", 499)
    assert node.allowed(2, "a", "acme") == 1 and limiter.peek("acme").held > 3000
    with package.Limiter(in_flight=1, name="b", **options).slot("acme"):
        assert node.allowed(1, "b", "acme") == 0
    assert node.allowed(1, "b", "acme") == 1
