"""What the Python applications share. Each has the routes that test_frameworks.py uses."""
import json
import os
import time
from pathlib import Path

import redis
import redis.asyncio


def middleware_options(is_async=False):
    options = json.loads(os.environ["OPTIONS"])
    if "redis" in options:
        options["store"] = (redis.asyncio if is_async else redis).Redis(port=options.pop("redis"))
    return {"exempt": ["/health", "/static/*"], "trusted_proxies": ["127.0.0.2"], **options}


PACED = {"limit": "10/second", "algorithm": "leaky_bucket", "burst": 5}


def work_until_told():
    Path("started").touch()
    while Path("started").exists():
        time.sleep(0.01)
    return "done"
