"""Compares this build with another build of Lifeguard, to judge what a change costs or gains."""
from collections.abc import Callable
from functools import partial
from pathlib import Path

import library
from load import KEYS, MILLION, run_wrk, spread, take_turns
from protocols import run_commands
from servers import BUCKET, BUILD, LOAD_CORE, SERVER_CORE, Job, Launcher, keyed_rule
from servers import start_lifeguard, start_upstream

# Runs one round, and returns the microseconds of CPU for each request or decision.
Measure = Callable[[], float]


def gateway(launcher: Launcher, job: Job) -> Measure:
    server = start_lifeguard(launcher, job)
    return lambda: run_wrk(server).cpu_us


def json_check(launcher: Launcher) -> Measure:
    server = launcher.door("api", keyed_rule(BUCKET))
    return lambda: run_wrk(server, "check").cpu_us


def throttle(launcher: Launcher) -> Measure:
    server = launcher.door("resp", "")
    return lambda: run_commands(server, 524_288, 16, "CL.THROTTLE", "key:__rand_int__", 999, 1000,
                                1).cpu_us


def redis_cpu(launcher: Launcher) -> Measure:
    redis = launcher.redis()
    store = f"store: {{redis: {{url: 'redis://127.0.0.1:{redis.port}', timeout: 5s}}}}\n"
    node = launcher.lifeguard(store + keyed_rule(BUCKET), cores=LOAD_CORE)
    return lambda: run_wrk(node, measured=redis).cpu_us


def library_call(launcher: Launcher, keys: int, batch: int, threads: int) -> Measure:
    nanoseconds = library.start(launcher, launcher.build / "tests/bench_library", keys, batch,
                                threads, cores=SERVER_CORE if threads == 1 else library.BOTH_CORES)
    return lambda: nanoseconds() / 1000


CASES: dict[str, dict[str, Callable[[Launcher], Measure]]] = {
    "answer": {"answer": partial(gateway, job=Job())},
    "refuse": {"refuse": partial(gateway, job=Job(refuses=True))},
    "proxy": {"proxy": lambda launcher: gateway(
        launcher, Job(upstream_port=start_upstream(launcher).port))},
    "service": {"/v1/check": json_check},
    "throttle": {"CL.THROTTLE": throttle},
    "shared": {"Redis, for a token bucket": redis_cpu},
    "library": {f"library, {keys:,} keys, {batch} in a call, {threads} at once":
                partial(library_call, keys=keys, batch=batch, threads=threads)
                for keys in (KEYS, MILLION) for batch, threads in [(1, 1), (64, 1), (1, 2)]},
}


def compare(folder: Path, other: Path, name: str, rounds: int) -> None:
    for label, start in CASES[name].items():
        with Launcher(folder, BUILD) as ours, Launcher(folder, other) as theirs:
            results = take_turns({"ours": start(ours), "theirs": start(theirs)}, rounds)
        ratios = (a / b for a, b in zip(results["ours"], results["theirs"]))
        print(f"  {label}: {spread(results['ours'])} µs of CPU; "
              f"{spread(ratios)} of the other build", flush=True)
