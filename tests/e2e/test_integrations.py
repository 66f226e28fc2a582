"""The snippets in the docs run, and do what the text around them says."""
import json
import os
import re
import signal
import subprocess
import sys

from harness import ROOT
from harness.client import connect, wait_until
from harness.envoy import Envoy, request
from harness.upstreams import is_listening, reserve_port

PORTS = {"API_LISTEN": "0", "RESP_LISTEN": "0", "GRPC_LISTEN": "0"}


def test_the_integrations_page(launch):
    node = launch(ROOT / "examples/decision-service.yaml", env=PORTS)
    page = (ROOT / "docs/integrations.md").read_text()
    ports = {"8081": str(node.ports["api"]), "6380": str(node.ports["resp"])}
    check, several, lease, auth, cli, throttle = [
        subprocess.run(["sh" if language == "sh" else sys.executable, "-c",
                        re.sub("8081|6380", lambda port: ports[port[0]], code)], text=True,
                       stdout=subprocess.PIPE, check=True, timeout=20,
                       env={"PATH": "/usr/bin:/bin"}).stdout
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", page, re.S)]
    shown = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
    timeless = {"at": 0, "reset_after_ms": 0}
    assert {**json.loads(check), **timeless} == {**shown, **timeless}
    assert [result["remaining"] for result in json.loads(several)["results"]] == [6, 2]
    assert lease == "exporting\n" and node.call("peek", "exports", "user:42")["remaining"] == 2
    assert auth.startswith("HTTP/1.1 200") and "X-RateLimit-Remaining: 2" in auth
    assert cli.split()[:3] == ["1", "10", "5"]
    assert throttle == "0 15\n"


def test_the_go_middleware(launch, tmp_path, request):
    node = launch(ROOT / "examples/decision-service.yaml", env=PORTS)
    subprocess.run(["go", "build", "-o", tmp_path / "app", ROOT / "examples/go/main.go"],
                   env={**os.environ, "GOPATH": "/usr/share/gocode", "GO111MODULE": "off",
                        "GOCACHE": str(ROOT / "build-tools/go-cache")}, check=True)
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        app = subprocess.Popen([tmp_path / "app", f"127.0.0.1:{node.ports['resp']}",
                                f"127.0.0.1:{port}"])
        request.addfinalizer(app.kill)
        wait_until(lambda: is_listening(port))
    with connect(port) as client:
        answers = [client.request("/api/items") for _ in range(4)]
        assert [each["X-RateLimit-Remaining"] for each in answers] == ["2", "1", "0", "0"]
        assert answers[3].status == 429 and 40 < int(answers[3]["Retry-After"]) <= 60
        exports = [connect(port).ask("/export") for _ in range(3)]
        assert sorted(each.read().status for each in exports) == [200, 200, 429]
        wait_until(lambda: node.call("peek", "exports", "127.0.0.1")["remaining"] == 2)
        node.process.send_signal(signal.SIGSTOP)
        os.waitpid(node.process.pid, os.WUNTRACED)
        status = client.request("/api/items").status
        node.process.send_signal(signal.SIGCONT)
        assert status == 200


def test_the_envoy_example(launch):
    node = launch(ROOT / "examples/envoy-service.yaml", env=PORTS)
    with Envoy(node.ports["grpc"]) as envoy:
        answer = envoy.send(request("remote_address=192.0.2.1", "remote_address=10.0.0.1",
                                    domain="edge"))
    assert [status["limitRemaining"] for status in answer["statuses"]] == [99, 2**32 - 1]
