"""Measures how fast `replay` and `suggest` read a log on one core, and their peak memory."""
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

from load import MILLION, require, run, spread
from servers import PROGRAM, SERVER_CORE, Launcher

LINES_A_SECOND = 100
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
COMBINED = ('%s - - [%s] "GET /shop/items/%d?page=2 HTTP/1.1" 200 5120 "https://shop.example/" '
            f'"{AGENT}"\n')
JSON = json.dumps({"remote_addr": "%s", "time_local": "%s", "status": 200, "body_bytes_sent": 5120,
                   "request": "GET /shop/items/%d?page=2 HTTP/1.1", "http_user_agent": AGENT,
                   "http_referer": "https://shop.example/"}) + "\n"
FORMAT = ('$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
          '"$http_referer" "$http_user_agent"')


def write_log(path: Path, lines: int, client_of: Callable[[int], int], line: str) -> None:
    with path.open("w") as log:
        for second in range(lines // LINES_A_SECOND):
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(1_700_000_000 + second))
            clients = map(client_of, range(second * LINES_A_SECOND, (second + 1) * LINES_A_SECOND))
            log.writelines(line % (f"11.{each >> 16}.{each >> 8 & 255}.{each & 255}", stamp, second)
                           for each in clients)


def measure(launcher: Launcher, title: str, lines: int, rounds: int, *arguments: object) -> None:
    peak, rates = launcher.folder / "peak", []
    for _ in range(rounds):
        start = time.monotonic()
        report = json.loads(run("taskset", "-c", SERVER_CORE, "time", "-f%M", "-o", peak, PROGRAM,
                                *arguments, "--json"))
        rates.append(lines / MILLION / (time.monotonic() - start))
        require(report["requests"] == lines, "it did other work")
    print(f"  {title}: {spread(rates)} million lines a second, "
          f"in {int(peak.read_text()) / 1024:.0f} MiB", flush=True)


def replay(launcher: Launcher, rounds: int) -> None:
    """Replay with one rule"""
    log, policy, page = (launcher.folder / name for name in ("log", "policy", "page.html"))
    policy.write_text("rules: [{name: site, limit: 1/minute, burst: 3}]")
    chance, command = random.Random(1), ("replay", policy, log)
    write_log(log, MILLION, lambda _: chance.randrange(10_000), JSON)
    measure(launcher, "10,000 clients, in JSON", MILLION, 3, *command)
    write_log(log, MILLION, lambda _: chance.randrange(10_000), COMBINED)
    measure(launcher, "10,000 clients", MILLION, rounds, *command)
    measure(launcher, "10,000 clients, with --format", MILLION, 3, *command, "--format", FORMAT)
    measure(launcher, "10,000 clients, with --html", MILLION, 3, *command, "--html", page)
    write_log(log, 10 * MILLION, lambda index: index, COMBINED)
    measure(launcher, "10,000,000 clients", 10 * MILLION, 3, *command)
    measure(launcher, "10,000,000 clients, suggest", 10 * MILLION, 2, "suggest", log)
    policy.write_text("rules: [{name: site, limit: 0/minute}]")
    measure(launcher, "10,000,000 clients, all refused", 10 * MILLION, 2, *command)
