"""Server CPU for each request. Contenders take turns, and ratios are taken within a round."""
import statistics

from load import Round, run_wrk, send_keys, spread
from servers import (Job, Launcher, Server, start_haproxy, start_lifeguard, start_nginx,
                     start_upstream)

CONTENDERS = {"Lifeguard": start_lifeguard, "nginx": start_nginx, "HAProxy": start_haproxy}


def take_turns(servers: dict[str, Server], rounds: int,
               keys: dict[str, int] | None = None) -> dict[str, list[Round]]:
    results: dict[str, list[Round]] = {name: [] for name in servers}
    names = list(servers)
    for index in range(rounds + 1):
        for name in names[index % len(names):] + names[:index % len(names)]:
            results[name].append(run_wrk(servers[name], keys[name]) if keys
                                 else run_wrk(servers[name]))
    return {name: measured[1:] for name, measured in results.items()}  # the first warms up


def compare(launcher: Launcher, job: Job, rounds: int) -> None:
    servers = {name: start(launcher, job) for name, start in CONTENDERS.items()}
    for name, server in servers.items():
        if send_keys(server, [0] * 5000) == 0:
            raise RuntimeError(f"the limit of {name} does not fire")
    results = take_turns(servers, rounds)
    for name, measured in results.items():
        if abs(statistics.median(each.refused_share for each in measured) - job.refuses) > 0.01:
            raise RuntimeError(f"{name} did other work than was meant")
        print(f"  {name:10} {spread(each.cpu_us for each in measured)} µs of CPU a request")
    ours = results.pop("Lifeguard")
    best = min(results, key=lambda name: statistics.median(each.cpu_us for each in results[name]))
    pairs = list(zip(ours, results[best]))
    print(f"  beside {best}: CPU {spread(a.cpu_us / b.cpu_us for a, b in pairs)}, "
          f"p99 latency {spread(a.p99_us / b.p99_us for a, b in pairs)}")


def answer(launcher: Launcher, rounds: int) -> None:
    """Limit and answer"""
    compare(launcher, Job(), rounds)


def refuse(launcher: Launcher, rounds: int) -> None:
    """Refuse"""
    compare(launcher, Job(refuses=True), rounds)


def proxy(launcher: Launcher, rounds: int) -> None:
    """Limit and proxy"""
    compare(launcher, Job(upstream_port=start_upstream(launcher).port), rounds)
