"""Load on loopback, and how figures are summed up."""
import re
import socket
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from servers import LOAD_CORE, Server

KEYS = 10_000
CONNECTIONS = 64
REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\nX-Api-Key: key-%012d\r\n\r\n"
MICROSECONDS = {"us": 1.0, "ms": 1e3, "s": 1e6}


@dataclass
class Round:
    cpu_us: float
    refused_share: float
    p99_us: float
    longest_us: float


def find(pattern: str, text: str) -> tuple[str, ...]:
    match = re.search(pattern, text)
    if not match:
        raise RuntimeError(f"wrk did not report {pattern!r}:\n{text}")
    return match.groups()


def duration_us(pattern: str, report: str) -> float:
    number, unit = find(pattern + r"\s+([\d.]+)(us|ms|s)", report)
    return float(number) * MICROSECONDS[unit]


def run_wrk(server: Server, keys: int = KEYS, seconds: int = 1,
            connections: int = CONNECTIONS) -> Round:
    before = server.cpu_seconds()
    report = subprocess.run(
        ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency",
         "-s", str(Path(__file__).with_name("keys.lua")), f"http://127.0.0.1:{server.port}/", "--",
         str(keys)], capture_output=True, text=True, check=True).stdout
    spent = server.cpu_seconds() - before
    if "Socket errors" in report:
        raise RuntimeError(f"requests failed:\n{report}")
    requests = int(find(r"(\d+) requests in", report)[0])
    refused = int(find(r"responses: (\d+)", report)[0]) if "Non-2xx" in report else 0
    return Round(spent * 1e6 / requests, refused / requests, duration_us(" 99%", report),
                 duration_us(r"Latency\s+\S+\s+\S+", report))


def send_keys(server: Server, keys: Sequence[int]) -> int:
    """One request for each, pipelined. Returns how many were refused."""
    refused = 0
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as client:
        for start in range(0, len(keys), 100):
            batch = keys[start:start + 100]
            client.sendall(b"".join(REQUEST % key for key in batch))
            answers = b""
            while answers.count(b"HTTP/1.1 ") < len(batch):
                piece = client.recv(1 << 20)
                if not piece:
                    raise RuntimeError("the server closed the connection")
                answers += piece
            refused += answers.count(b"HTTP/1.1 429")
    return refused


def spread(values: Iterable[float]) -> str:
    """The median, and the middle half."""
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:.2f} ({low:.2f} to {high:.2f})"
