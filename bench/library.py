"""Measures the time for each decision in the library and its packages, beside their peers."""
import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from load import KEYS, MILLION, spread, take_turns
from servers import LOAD_CORE, SERVER_CORE, Launcher

BENCH = Path(__file__).resolve().parent
BOTH_CORES = f"{SERVER_CORE},{LOAD_CORE}"


def start(launcher: Launcher, program: str | Path, *arguments: object,
          cores: str = SERVER_CORE) -> Callable[[], float]:
    """Starts and warms up a program. Returns a function that runs a round and gives its figure."""
    process = launcher.enter_context(subprocess.Popen(
        ["taskset", "-c", cores, program, *map(str, arguments)],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        env={**os.environ, "PYTHONPATH": str(launcher.folder / "python"),
             "NODE_PATH": str(BENCH.parent / "build-tools/node/node_modules")}))

    def run_round() -> float:
        assert process.stdin and process.stdout
        process.stdin.write(b"\n")
        return float(process.stdout.readline())
    run_round()
    return run_round


def print_speeds(title: str, results: Mapping[str, list[float]], name: str, *peers: str) -> None:
    ratios = "".join(f"; {spread(b / a for a, b in zip(results[name], results[peer]))} times as "
                     f"fast as {peer}" for peer in peers)
    print(f"  {title}, {name}: {spread(results[name])} ns{ratios}", flush=True)


def library(launcher: Launcher, rounds: int) -> None:
    """The library, beside Go's x/time/rate in a map with a mutex"""
    ours = launcher.build / "tests/bench_library"
    for keys in KEYS, MILLION:
        results = take_turns({
            "Go": start(launcher, launcher.build / "bench_go", keys),
            "one call": start(launcher, ours, keys, 1, 1),
            "in a file": start(launcher, ours, keys, 1, 1, launcher.folder / str(keys)),
            "batches of 64": start(launcher, ours, keys, 64, 1),
            "two threads": start(launcher, ours, keys, 1, 2, cores=BOTH_CORES)}, rounds)
        for names in [["Go"], ["one call", "Go"], ["in a file", "one call"],
                      ["batches of 64", "Go"], ["two threads", "one call"]]:
            print_speeds(f"{keys:,} keys", results, *names)


def python(launcher: Launcher, rounds: int) -> None:
    """The Python package, beside `limits`"""
    subprocess.run(["/usr/bin/python3", "-m", "pip", "install", "--quiet", "--no-build-isolation",
                    "--no-index", "--root-user-action=ignore", "--target",
                    launcher.folder / "python", BENCH.parent / "bindings/python"], check=True)
    program = "/usr/bin/python3", BENCH / "limiter.py"
    redis = launcher.start(["redis-server"], 'port @PORT@\nbind 127.0.0.1\nsave ""\n', BOTH_CORES)
    for title, stores, processes, cores in [
            ("in one process", ("", ""), 1, SERVER_CORE),
            ("four processes", (f"{launcher.folder}/limits", f"redis://127.0.0.1:{redis.port}"), 4,
             BOTH_CORES)]:
        results = take_turns({
            name: start(launcher, *program, name, store, processes, KEYS, cores=cores)
            for name, store in zip(["lifeguard", "limits"], stores)}, rounds)
        print_speeds(title, results, "limits")
        print_speeds(title, results, "lifeguard", "limits")


def node(launcher: Launcher, rounds: int) -> None:
    """The Node package, beside rate-limiter-flexible and the store of express-rate-limit"""
    subprocess.run(["node", BENCH.parent / "bindings/node/build.js"], check=True)
    peers = "rate-limiter-flexible", "express-rate-limit"

    def measure(figure: str, name: str, keys: int) -> Callable[[], float]:
        return start(launcher, "node", "--expose-gc", BENCH / "limiter.js", name, keys, figure)

    for keys in KEYS, MILLION:
        results = take_turns({name: measure("time", name, keys) for name in ("lifeguard", *peers)},
                             rounds)
        for name in peers:
            print_speeds(f"{keys:,} keys", results, name)
        print_speeds(f"{keys:,} keys", results, "lifeguard", *peers)
    for name in "lifeguard", *peers:
        print(f"  {MILLION:,} keys, {name}: {measure('bytes', name, MILLION)():.0f} bytes a key")
