"""What many keys and many customers cost."""
import signal
import subprocess
import threading
import time

from cost import take_turns
from load import run_wrk, send_keys, spread
from servers import LOAD_CORE, PROGRAM, SERVER_CORE, Launcher, Server

MILLION = 1_000_000
MANY_CUSTOMERS = 100_000


def keyed_rule(numbers: str) -> str:
    return f"rules: [{{name: api, key: 'header:X-Api-Key', {numbers}}}]\n"


def memory(launcher: Launcher, rounds: int) -> None:
    """Resident memory for each key"""
    for name, numbers, keys, requests in [
            ("token_bucket", "limit: 5/day, burst: 5", MILLION, 1),
            ("sliding_log, 1 request held", "limit: 100/day", MILLION, 1),
            ("sliding_log, 100 requests held", "limit: 100/day", 10_000, 100)]:
        server = launcher.lifeguard(keyed_rule(numbers))
        idle = server.resident_bytes()
        for _ in range(requests):
            send_keys(server, range(keys))
        print(f"  {name}: {(server.resident_bytes() - idle) / keys:.1f} bytes at {keys:,} keys; "
              f"{idle / 2**20:.1f} MiB when idle")


def customer_policy(launcher: Launcher, count: int) -> str:
    path = launcher.folder / f"customers-{count}.yaml"
    path.write_text("".join(f"customer-{i}:\n  keys: [key-{i:012}]\n  plan: pro\n"
                            "  timezone: Europe/Berlin\n" for i in range(1, count + 1)))
    return (f"customers: {path}\nplans: {{pro: {{api: 1_000_000_000/day}}}}\n"
            "rules: [{name: api, key: customer, quota: 0/day}]\n")


def customers(launcher: Launcher, rounds: int) -> None:
    """100,000 customers beside ten, all of them active"""
    counts = {"few": 10, "many": MANY_CUSTOMERS}
    policies = {name: customer_policy(launcher, count) for name, count in counts.items()}
    path = launcher.folder / "many.yaml"
    path.write_text(policies["many"])
    seconds = []
    for _ in range(rounds):
        start = time.monotonic()
        subprocess.run([PROGRAM, "check", path], check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.monotonic() - start)
    print(f"  loading: {spread(seconds)} s")
    servers = {name: launcher.lifeguard(policy) for name, policy in policies.items()}
    results = take_turns(servers, rounds, counts)
    if any(each.refused_share for measured in results.values() for each in measured):
        raise RuntimeError("a customer was not recognised")
    pairs = zip(results["many"], results["few"])
    print(f"  CPU a request: {spread(many.cpu_us / few.cpu_us for many, few in pairs)}")


def slowest_answers(servers: dict[str, Server], rounds: int, reloaded: Server) -> None:
    longest: dict[str, list[float]] = {name: [] for name in servers}
    for _ in range(rounds):
        for name, server in servers.items():
            server.process.send_signal(signal.SIGCONT)
            if server is reloaded:
                threading.Timer(0.2, server.process.send_signal, [signal.SIGHUP]).start()
            longest[name].append(run_wrk(server, connections=4).longest_us / 1000)
            server.process.send_signal(signal.SIGSTOP)
    for name, server in servers.items():
        server.process.send_signal(signal.SIGCONT)
        print(f"  {name}: {spread(longest[name])} ms; at worst {max(longest[name]):.1f} ms")


def stalls(launcher: Launcher, rounds: int) -> None:
    """The slowest answer in a second of full load"""
    rule = keyed_rule("limit: 1_000_000/366d, algorithm: fixed_window")
    cores = f"{SERVER_CORE},{LOAD_CORE}"
    plain = launcher.lifeguard(rule, cores=cores)
    saving = launcher.lifeguard(rule + "store: {state_file: state, save_every: 500ms}", cores=cores)
    reloaded = launcher.lifeguard(customer_policy(launcher, MANY_CUSTOMERS), cores=cores)
    for server in plain, saving:
        send_keys(server, range(MILLION))
    slowest_answers({"a million keys": plain, "while saving them": saving,
                     "while reloading 100,000 customers": reloaded}, rounds, reloaded)
    print(f"  the state file: {(launcher.folder / 'state').stat().st_size / 1e6:.0f} MB")
