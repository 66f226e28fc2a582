"""Each file in examples/ does what its comments say, and each policy in the docs is valid."""
import json
import re
import subprocess
import time

import pytest

from harness import BUILD, ROOT
from harness.client import wait_until
from harness.gateway import lifeguard
from harness.models import Models
from harness.node import run_node
from harness.redis_servers import Redis
from harness.upstreams import Scripted, response

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(launch, tmp_path):
    def start(name, upstream, **env):
        return launch(EXAMPLES / f"{name}.yaml", env={
            "LISTEN": "0", "ADMIN_LISTEN": "0", "UPSTREAM": upstream.url,
            "STATE_FILE": str(tmp_path / "state"), **env})
    return start


@pytest.mark.parametrize("name", sorted(
    path.name for path in EXAMPLES.glob("*.yaml") if path.name != "customers.yaml"))
def test_check_has_no_complaint(name):
    result = lifeguard("check", EXAMPLES / name)
    assert (result.returncode, result.stderr) == (0, "")


def test_quickstart(serve):
    gateway = serve(re.sub(":8080|:9090", ":0", (EXAMPLES / "quickstart.yaml").read_text()))
    assert gateway.statuses(6) == [200] * 5 + [429]
    assert b"<title>Lifeguard" in gateway.get("/").body


def test_paid_api(example, app):
    gateway = example("paid-api", app)
    for key, policy in [("acme", '"steady";q=100;w=1, "daily";q=100000;w=86400'),
                        ("hobbyist", '"steady";q=10;w=1, "daily";q=1000;w=86400'),
                        ("partner", '"steady";q=100;w=1')]:
        answer = gateway.request(headers={"X-Api-Key": f"example-{key}-key"})
        assert answer["RateLimit-Policy"] == policy
    assert gateway.statuses(3, headers={"Want-Status": 500}) == [500] * 3
    assert gateway.passes(11) == 10
    gateway.stop()
    gateway = example("paid-api", app)
    assert (gateway.passes(1), gateway.passes(1, "/healthz")) == (0, 1)
    assert [each["used"] for each in gateway.request("/rate_limit").json()["limits"]][1] == 10
    assert ",partner,daily,1,0,1," in gateway.admin("usage", "--csv").stdout


def test_login(example, app):
    gateway = example("login", app)

    def log_in(email, status, source="127.0.0.1"):
        return gateway.request("/login", "POST", source=source, body=json.dumps({"email": email}),
                               headers={"Content-Type": "application/json", "Want-Status": status})

    assert [log_in("Ann@a.test", 401).status for _ in range(5)] == [401] * 5
    banned = log_in("ann@a.test", 200)
    assert banned.status == 429 and 1700 < int(banned["Retry-After"]) <= 1800
    assert log_in("ann@a.test", 200, "127.0.0.2").status == 200
    assert [log_in(f"{i}@a.test", 401).status for i in range(16)] == [401] * 15 + [429]


def test_llm_tokens(example, start_upstream):
    models = start_upstream(Models)
    gateway = example("llm-tokens", models, OPENAI_URL=models.url, ANTHROPIC_URL=models.url,
                      OPENAI_API_KEY="for-openai", ANTHROPIC_API_KEY="for-anthropic")
    calls = [{"api": api, "model": model} for api, model in
             [("chat", "small-1"), ("anthropic", "large-1"), ("chat", "unpriced"),
              ("ollama", "small-1")]]
    results = run_node("sdks.js",
                       {"url": gateway.url, "key": "example-support-key", "calls": calls})
    assert [each.get("status") for each in results] == [None, None, 400, 404]
    assert [(each["Authorization"], each["X-Api-Key"]) for each in models.requests] == [
        ("Bearer for-openai", None), (None, "for-anthropic")]
    assert gateway.request("/v1/models").status == 401


def test_internal_services(example, app, manual):
    gateway = example("internal-services", app, REPORTS=manual.url)
    clients = [gateway.connect().ask("/reports/a", headers={"X-Service": i}) for i in range(4)]
    upstreams = [manual.accept() for _ in clients]
    assert gateway.request("/reports/a").json()["rule"] == "reports"
    assert gateway.request("/other")["X-RateLimit-Limit"] == "1000"
    for upstream in upstreams:
        upstream.send(response())
    assert [client.read().status for client in clients] == [200] * 4


def test_outgoing(example, app):
    gateway = example("outgoing", app)
    start = time.monotonic()
    clients = [gateway.connect(f"127.0.0.{i + 1}").ask() for i in range(5)]
    wait_until(lambda: len(app.arrivals) == 5)
    assert all(arrival - start >= i / 10 for i, arrival in enumerate(sorted(app.arrivals)))
    assert [client.read().status for client in clients] == [200] * 5


def test_outgoing_passes_on_the_third_party_s_headers(example, start_upstream):
    theirs = {"X-RateLimit-Limit": "5000", "X-RateLimit-Remaining": "17", "RateLimit": "a;r=17"}
    gateway = example("outgoing", start_upstream(Scripted, lambda _: response(headers=theirs)))
    answer = gateway.request()
    assert {name: value for name, value in answer.fields if "RateLimit" in name} == theirs


def test_fleet(example, app, start_upstream, tmp_path):
    server = start_upstream(Redis, tmp_path)
    nodes = [example("fleet", app, REDIS_URL=server.url) for _ in range(2)]
    for node in nodes:
        node.await_log("connected to Redis")
    assert sum(node.passes(2, "/sms", "POST") for node in nodes) == 3
    server.kill()
    assert [nodes[0].request(path, "POST", source="127.0.0.2").status
            for path in ("/", "/sms")] == [200, 503]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_library_examples():
    assert output_of(BUILD / "tests/example_first").splitlines() == (
        ["allowed, retry in 0 s"] * 3 + ["refused, retry in 20 s"])
    assert output_of(BUILD / "tests/example_pacing") == "call 1 goes\ncall 2 goes\ncall 3 goes\n"
    assert (EXAMPLES / "library/first.c").read_text() in (ROOT / "docs/library.md").read_text()


def test_the_library_s_redis_example(start_upstream, tmp_path):
    server = start_upstream(Redis, tmp_path)
    command = BUILD / "tests/example_redis", str(server.port), "alice"
    assert [output_of(*command) for _ in range(3)] == (
        ["allowed by Redis\n"] * 2 + ["refused by Redis\n"])
    server.kill()
    assert output_of(*command) == "allowed by this process\n"


@pytest.mark.plain_build
def test_the_library_exports_only_its_header_and_cannot_print_abort_or_start_threads():
    def symbols(*arguments):
        return set(re.findall(r" [A-Za-z] (\w+)", output_of("nm", "--extern-only", *arguments)))

    declared = set(re.findall(r"LG_API [^(]*\b(lg_\w+)\(",
                              (ROOT / "include/lifeguard.h").read_text()))
    assert symbols("-D", "--defined-only", BUILD / "liblifeguard.so") == declared
    assert symbols("--defined-only", BUILD / "liblifeguard.a") == declared
    used = symbols("-D", "--undefined-only", BUILD / "liblifeguard.so")
    forbidden = "(?<!sn)print|puts|(?<!p)write|abort|exit|assert|pthread_create|sodium_init|socket"
    assert "malloc" in used
    assert not [name for name in used if re.search(forbidden, name)]


def documented_policies():
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        for index, text in enumerate(re.findall(r"```yaml\n(.*?)```", path.read_text(), re.S)):
            yield pytest.param(text, id=f"{path.stem}-{index}")


@pytest.mark.parametrize("text", documented_policies())
def test_the_docs_policies_are_valid(text, policy_path, tmp_path):
    (tmp_path / "jwks.json").write_text('{"keys": [{"kty": "oct", "k": "%s"}]}' % ("A" * 43))
    policy_path.write_text(text)
    result = lifeguard("check", policy_path, env={"OPENAI_API_KEY": "any"})
    assert (result.returncode, result.stderr) == (0, "")
