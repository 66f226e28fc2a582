"""`lifeguard suggest`, which proposes a policy from an access log."""
import bisect
import json

import pytest

from harness.logs import line, refused
from harness.seed import seeded_random

FLOODER = "203.0.113.9"


def visits():
    """An hour in which 200 browsers load pages of 40 assets, and some sign in."""
    chance = seeded_random()
    for visitor in range(200):
        client, start = f"198.51.100.{visitor}", chance.randrange(3600)
        for second in start, start + 30:
            yield second, client, f"GET /item/{chance.randrange(999)}"
            yield from ((second, client, f"GET /{asset}.png") for asset in range(40))
        if visitor % 5 == 0:
            yield start + 40, client, "POST /login"


def flood(request, per_second):
    return [(second, FLOODER, request) for second in range(600) for _ in range(per_second)]


def log_of(*parts):
    return "".join(line(*each) for each in sorted(each for part in parts for each in part))


@pytest.fixture
def suggest(run):
    def start(*arguments, **options):
        done = run("suggest", *arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    return start


def test_ordinary_visitors_and_their_page_loads_pass(suggest):
    report = suggest(log_of(visits()))
    assert [(rule["name"], rule["refused"]) for rule in report["rules"]] == [("site", 0)]
    assert report["warnings"] == []


def test_a_flood_does_not_set_its_own_limit(suggest):
    calm, flooded = suggest(log_of(visits())), suggest(log_of(visits(), flood("GET /0.png", 50)))
    assert flooded["rules"][0]["limit"] == calm["rules"][0]["limit"]
    assert [key for key, _ in refused(flooded)] == [FLOODER]


def test_an_endpoint_that_stands_out_gets_a_rule_whose_counts_replay_confirms(run, replay):
    log = log_of(visits(), flood("POST //login", 1))
    policy = run("suggest", "-", input=log).stdout
    checked = run("check", policy)
    assert (checked.returncode, checked.stderr) == (0, "")
    report = replay(policy, log)
    assert (report["refused"], refused(report)) == (0, [(FLOODER, 500)])
    assert report["clients"][0]["rule"] == "post-login"
    assert "refused 500 of 640 requests (78.1%), from 1 of 41 clients" in policy
    assert f"500  {FLOODER}" in policy


@pytest.mark.parametrize("path", [r"/a\x22\x0a-b:${HOME}", "/{x}/*/**/%2F/%25", r"/\xff#é"])
def test_a_strange_path_stays_text_and_is_still_caught(run, replay, path):
    log = log_of(visits(), flood(f"POST {path}", 2))
    assert refused(replay(run("suggest", log).stdout, log))[0] == (FLOODER, 1100)


def test_a_scanner_s_dots_and_a_client_s_line_breaks_change_no_rule(run, replay):
    client = "x\u2028  - {name: added, limit: 0/s}"
    log = log_of(visits(), flood("GET /..;/manager/html", 2))
    named = json.dumps({"time": "2024-03-01T12:00:00Z", "ip": client, "path": "/"}) + "\n"
    policy = run("suggest", log, named * 2000).stdout
    assert "name: added" in policy
    assert "added" not in [rule["name"] for rule in replay(policy, log)["rules"]]


def test_a_flood_is_found_among_more_endpoints_than_are_remembered(suggest):
    crawl = [(page // 50, f"10.0.{page % 200}.1", f"GET /p{page}x") for page in range(30_000)]
    report = suggest(log_of(visits(), crawl, flood("POST /login", 1)))
    assert report["rules"][1]["name"] == "post-login"


def test_peaks_are_exact_counts(suggest):
    chance = seeded_random()
    steady = [start + second // 2 for start in range(45, 900, 90) for second in range(40)]
    for times in steady, sorted(chance.randrange(900) for _ in range(800)):
        minute, burst = (max(bisect.bisect_left(times, start + period) - index
                             for index, start in enumerate(times)) for period in (60, 10))
        log = log_of([(second, FLOODER, "GET /a.png") for second in times])
        evidence = " ".join(suggest(log)["rules"][0]["suggested"]["evidence"])
        assert f"99% at most {minute}. The largest burst was {burst} requests" in evidence


def readers():
    """Ten hours in which 1,000 visitors from as many networks read a few pages each."""
    chance = seeded_random()
    for visitor in range(1000):
        start = chance.randrange(36_000)
        yield from ((start + chance.randrange(120), f"11.{visitor // 250}.{visitor % 250}.7",
                     f"GET /{page}.{'gif' if page % 2 else 'html'}") for page in range(12))


def crawl(address_of, request="GET /{}.html"):
    return [(9000 + index // 50, address_of(index), request.format(index))
            for index in range(15_000)]


@pytest.mark.parametrize("address_of, request_line, network", [
    (lambda index: f"203.0.113.{index % 254}", "GET /p{}x", "203.0.113.0/24"),
    (lambda index: f"203.0.113.{index % 254}", "GET /{}.gif", "203.0.113.0/24"),
    (lambda index: f"2001:db8:1:{index:x}::1", "GET /{}.html", "2001:db8:1::/48")])
def test_a_crawl_from_one_network_gets_a_network_rule(run, replay, address_of, request_line,
                                                      network):
    log = log_of(readers(), crawl(address_of, request_line))
    done = run("suggest", log)
    assert done.stderr == run("check", done.stdout).stderr == ""
    report = replay(done.stdout.replace("mode: shadow", ""), log)
    assert [rule["name"] for rule in report["rules"]] == ["site", "network"]
    assert refused(report) == [(network, report["refused"])] and report["refused"] > 13_500


@pytest.mark.parametrize("address_of", [lambda _: FLOODER, lambda index: f"162.158.0.{index % 99}"])
def test_one_address_or_a_proxy_s_network_gets_no_network_rule(suggest, address_of):
    report = suggest(log_of(readers(), crawl(address_of, "GET /{}.gif")))
    assert [rule["name"] for rule in report["rules"]] == ["site"]


def crowd(network, count, start):
    """Each client opens a page with 39 images within the same minute."""
    return [(start + host % 60, f"{network}.{host}", f"GET /{asset}.png" if asset else "GET /")
            for host in range(count) for asset in range(40)]


def test_a_crowd_in_one_network_is_no_flood(suggest):
    report = suggest(log_of(readers(), crowd("192.0.2", 60, 500)))
    assert [(rule["name"], rule["refused"]) for rule in report["rules"]] == [("site", 0)]


def test_a_client_that_floods_alone_neither_hides_a_crawl_nor_harms_its_neighbours(suggest):
    alone = [(9000 + index // 18, FLOODER, "GET /a.gif") for index in range(5400)]
    in_crowd = [(2000 + index // 7, "192.0.2.99", "GET /") for index in range(400)]
    report = suggest(log_of(readers(), crawl(lambda index: f"203.0.113.{index % 250}"), alone,
                            crowd("192.0.2", 20, 5000), in_crowd))
    assert [each["key"] for each in report["rules"][1]["most_refused"]] == ["203.0.113.0/24"]
    assert "more than 800 in five" in report["rules"][1]["suggested"]["evidence"][1]


@pytest.mark.parametrize("crowd_size, has_rule", [(6, True), (60, False)])
def test_a_slow_crawl_gets_a_rule_or_a_warning(suggest, crowd_size, has_rule):
    slow = [(index // 5, f"203.0.113.{index % 250}", f"GET /{index}") for index in range(15_000)]
    report = suggest(log_of(readers(), slow, crowd("192.0.2", crowd_size, 5000)))
    assert [rule["refused"] > 5000 for rule in report["rules"][1:]] == [True] * has_rule
    assert has_rule != ("would not stop that" in " ".join(report["warnings"]))


def test_a_flood_that_is_too_spread_out_points_to_capacity(suggest):
    report = suggest(log_of(readers(), crawl(lambda index: f"12.{index % 40}.{index % 49}.1")))
    [warning] = report["warnings"]
    assert "too spread out" in warning and "'capacity: auto'" in warning
    assert [rule["refused"] for rule in report["rules"]] == [0]


def test_it_says_when_there_is_too_little_data(run):
    done = run("suggest", line(0))
    assert "too little data" in done.stderr and "WARNING: There is too little data" in done.stdout


def test_it_says_when_the_addresses_are_a_proxy_s_and_can_look_behind_it(suggest):
    log = "".join(line(second, "10.0.0.1", request, rest=f' "{client}"')
                  for second, client, request in sorted(visits()))
    assert "look like a proxy's" in suggest(log)["warnings"][-1]
    report = suggest(log, "--trusted-proxies", "10.0.0.0/8")
    assert (report["warnings"], report["rules"][0]["clients"]) == ([], 200)
