"""The Node package's Limiter. Most of its tests are in limiter.test.js."""
import json
import re
from pathlib import Path

import pytest

from harness.packages import run
from harness.redis_servers import Sentinels

pytestmark = pytest.mark.bindings

HERE = Path(__file__).parent


def test_the_limiter(env, server):
    """The script closes few of its limiters, so it ends only if they let the process end."""
    output = run("node", "--test-reporter=tap", HERE / "limiter.test.js", env={
        **env, "REDIS_PORT": str(server.port), "REDIS_PID": str(server.process.pid)})
    assert int(re.search(r"# pass (\d+)", output)[1]) >= 25, output


@pytest.mark.parametrize("kind", ["ioredis", "ioredis5", "redis", "redis4"])
def test_a_script_gets_its_answer_and_ends_although_redis_never_answers(env, server, kind):
    program = f"""
        const store = require('./redis_clients.js').CLIENTS.{kind}({server.port});
        new (require('lifeguard-limiter').Limiter)('1/s', {{store}}).take('k').then(
            (decision) => setImmediate(() => console.log(decision.fallback, process
                .getActiveResourcesInfo().filter((name) => /TCP|Timeout/.test(name)).join())));"""
    with server.frozen():
        assert run("node", "--no-warnings", "-e", program, env=env, cwd=HERE) == "local \n"
    server.kill()
    assert run("node", "--no-warnings", "-e", program, env=env, cwd=HERE).startswith("local")


def test_ioredis_with_sentinels_follows_the_primary(env, start_upstream, tmp_path):
    group = start_upstream(Sentinels, tmp_path)
    options = {"sentinels": [{"host": "127.0.0.1", "port": group.sentinel.port}], "name": "main",
               "password": "data", "sentinelPassword": "watch", "lazyConnect": True}
    program = f"""(async () => {{
        const store = new (require('ioredis'))({json.dumps(options)});
        const {{Limiter}} = require('lifeguard-limiter');
        const limiter = new Limiter('5/hour', {{store, timeout: 5000}});
        const seen = [(await limiter.take('k')).fallback];
        process.kill({group.primary.process.pid}, 'SIGKILL');
        do {{
          await require('node:timers/promises').setTimeout(100);
          seen.push((await limiter.peek('k')).fallback);
        }} while (seen.at(-1));
        console.log([...new Set(seen)].map(String).join());
    }})()"""
    assert run("node", "--no-warnings", "-e", program, env=env) == "null,local\n"
