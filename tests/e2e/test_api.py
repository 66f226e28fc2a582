"""The JSON API."""
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import yaml

from harness import ROOT
from harness.client import encode_request
from harness.gateway import UNLIMITED

RULES = """
    plans: {pro: {daily: 5/day}, vip: {daily: unlimited}}
    customers:
      acme: {keys: [secret], plan: pro, timezone: Asia/Tokyo}
    rules:
      - {name: three, key: given, limit: 3/hour}
      - {name: one, key: given, limit: 1/day}
      - {name: window, key: given, limit: 2/300ms, algorithm: fixed_window}
      - {name: queue, key: given, limit: 1/hour, burst: 3, algorithm: leaky_bucket}
      - {name: slots, key: given, in_flight: 1}
      - {name: pair, key: [given, given], limit: 1/hour}
      - {name: site, key: global, match: {path: /site}, limit: 2/hour}
      - {name: daily, key: customer, match: {path: /daily}, quota: 1/day}
      - {name: trial, key: given, limit: 1/hour, mode: shadow}
      - {name: strict, key: given, limit: 1/minute, ban: 1h}
    timeouts: {wait: 1d}
"""


@pytest.fixture
def store(any_store):
    return any_store


@pytest.fixture
def node(service):
    return service(RULES)


def test_a_reset_forgets_the_usage_and_leaves_a_ban(node):
    assert node.allowed(4, "three", "a") == 3
    assert node.call("reset", "three", "a")["remaining"] == 3
    assert node.allowed(4, "three", "a") == 3
    assert node.allowed(2, "strict", "a") == 1
    node.call("reset", "strict", "a")
    assert node.call("check", "strict", "a")["retry_after_ms"] > 3_000_000
    assert node.allowed(2, "daily", "acme") == 2
    assert node.call("reset", "daily", "acme")["remaining"] == 5


def test_a_renewal_lengthens_a_lease_and_says_if_it_was_lost(service):
    node = service("rules: [{name: slots, key: given, in_flight: 1, lease: 1h}]")
    first = node.call("check", "slots", "a")
    time.sleep(0.05)
    assert node.call("peek", "slots", "a")["reset_after_ms"] < 3_600_000
    renewal = node.call("renew", "slots", "a", lease=first["lease"])
    assert (renewal["allowed"], renewal["reset_after_ms"]) == (True, 3_600_000)
    node.call("release", "slots", "a", lease=first["lease"])
    lost = node.post("/v1/renew", {"rule": "slots", "key": "a", "lease": first["lease"]})
    assert (lost.status, lost.json()["allowed"], lost.json()["remaining"]) == (200, False, 1)


def test_a_check_answers_with_the_body_and_the_headers(node):
    first = node.post("/v1/check", {"rule": "three", "key": "ann", "cost": 2})
    body = first.json()
    assert abs(body.pop("at") / 1e6 - time.time()) < 20
    assert (first.status, body) == (200, {
        "allowed": True, "rule": "three", "limit": 3, "remaining": 1, "retry_after_ms": 0,
        "reset_after_ms": 3_600_000, "delay_ms": 0})
    assert (first["X-RateLimit-Remaining"], first["Retry-After"]) == ("1", None)
    refused = node.post("/v1/check", {"rule": "three", "key": "ann", "cost": 2})
    assert (refused.status, refused.json()["remaining"]) == (429, 1)
    assert int(refused["Retry-After"]) == -(-refused.json()["retry_after_ms"] // 1000) > 3500
    assert node.call("check", "three", "ann")["allowed"]


def test_a_cost_above_the_capacity_can_never_pass(node):
    answer = node.post("/v1/check", {"rule": "three", "key": "a", "cost": 4})
    assert (answer.status, answer["Retry-After"], answer.json()["retry_after_ms"]) == (
        429, None, None)
    assert node.call("check", "three", "a", cost=3)["allowed"]


def test_several_checks_pass_all_or_spend_from_none(node):
    body = {"checks": [{"rule": "three", "key": "a"}, {"rule": "daily", "key": "x", "plan": "vip"},
                       {"rule": "one", "key": "a"}]}
    first = node.post("/v1/check", body).json()
    assert (first["allowed"], first["rule"]) == (True, "one")
    assert first["results"][1] == UNLIMITED
    second = node.post("/v1/check", body)
    assert (second.status, second.json()["rule"]) == (429, "one")
    assert [each["allowed"] for each in second.json()["results"]] == [True, True, False]
    assert node.call("peek", "three", "a")["remaining"] == 2


def test_two_checks_on_one_counter_need_room_together(node):
    twice = {"checks": [{"rule": "three", "key": "a", "cost": 2}] * 2}
    assert node.post("/v1/check", twice).status == 429
    assert node.call("peek", "three", "a")["remaining"] == 3


def test_peek_charge_and_refund(node):
    assert node.call("peek", "three", "a")["remaining"] == 3
    assert node.call("charge", "three", "a", cost=5)["remaining"] == 0
    peeked = node.post("/v1/peek", {"rule": "three", "key": "a"})
    assert (peeked.status, peeked.json()["allowed"]) == (200, False)
    assert node.call("refund", "three", "a", cost=3)["remaining"] == 1
    assert node.call("refund", "three", "a", cost=30)["remaining"] == 3


def test_a_refund_takes_nothing_from_a_later_entry(node):
    long_ago = node.call("check", "three", "a")["at"] - 2 * 3600 * 10**6
    assert node.call("refund", "three", "a", at=long_ago)["remaining"] == 2
    at = node.call("check", "three", "a")["at"]
    assert node.call("refund", "three", "a", at=at)["remaining"] == 2


def test_a_retry_at_the_stated_time_passes(node):
    while (answer := node.call("check", "window", "a"))["allowed"]:
        pass
    time.sleep(answer["retry_after_ms"] / 1000)
    assert node.call("check", "window", "a")["allowed"]


def test_a_queue_tells_the_caller_how_long_to_wait(node):
    hours = [round(node.call("check", "queue", "a")["delay_ms"] / 3_600_000) for _ in range(3)]
    assert hours == [0, 1, 2]
    both = {"checks": [{"rule": "one", "key": "b"}, {"rule": "queue", "key": "b"}]}
    node.call("check", "queue", "b")
    answer = node.post("/v1/check", both).json()
    assert (answer["rule"], round(answer["delay_ms"] / 3_600_000)) == ("one", 1)


def test_a_slot_is_freed_once_by_its_lease(node):
    lease = node.call("check", "slots", "a")["lease"]
    refused = node.call("check", "slots", "a")
    assert (refused["allowed"], refused["retry_after_ms"], "lease" in refused) == (
        False, 1000, False)
    assert node.call("release", "slots", "a", lease=lease)["remaining"] == 1
    assert node.call("check", "slots", "a")["allowed"]
    assert node.call("release", "slots", "a", lease=lease)["remaining"] == 0


def test_a_customer_has_their_plan_their_zone_and_the_gateways_counter(node):
    assert node.passes(2, "/daily", headers={"X-Api-Key": "secret"}) == 2
    answer = node.call("check", "daily", "acme")
    assert (answer["limit"], answer["remaining"]) == (5, 2)
    assert round((answer["at"] / 1000 + answer["reset_after_ms"]) / 1000) % 86400 == 15 * 3600
    assert node.call("check", "daily", "stranger")["limit"] == 1
    assert node.call("check", "daily", "stranger", plan="pro")["remaining"] == 3
    assert node.call("check", "daily", "stranger", plan="vip") == UNLIMITED


@pytest.mark.parametrize("source, target, headers, key", [
    ("ip", "/", {"X-Forwarded-For": "192.0.2.1"}, "192.0.2.1"),
    ("ip", "/", {"X-Forwarded-For": "192.0.2.1"}, "::ffff:192.0.2.1"),
    ("ip", "/", {"X-Forwarded-For": "2001:db8::1"}, "2001:db8::ffff"),
    ("ip", "/", {"X-Forwarded-For": "2001:db8::1"}, "2001:db8::/64"),
    ("'header:X-User'", "/", {"X-User": "42"}, 42),
    ("'query:q', fold_case: true", "/?q=%C3%84nn", {}, " ÄNN "),
    ("'param:id', match: {path: '/u/{id}'}", "/u/Ann%20B", {}, "Ann B"),
    ("path", "/a/b", {}, "/A//b/"),
    ("host", "/", {"Host": "a.test"}, "A.test:443"),
    ("[method, ip]", "/", {}, ["GET", "127.0.0.1"]),
    ("global", "/", {}, None),
])
def test_a_named_key_reaches_the_gateways_counter(service, source, target, headers, key):
    node = service("trusted_proxies: [127.0.0.1]\n"
                   f"rules: [{{name: r, limit: 3/hour, key: {source}}}]")
    assert node.passes(1, target, headers=headers) == 1
    assert node.call("check", "r", key)["remaining"] == 1


def test_keys_do_not_collide(node):
    for key in ["a_b", "c"], ["a", "b_c"], ["a\0", "b"], ["a", "\0b"]:
        assert node.call("check", "pair", key)["allowed"]
    assert not node.call("check", "pair", ["a_b", "c"])["allowed"]


def test_a_shadow_changes_no_answer(node):
    assert [node.call("check", "trial", "a") for _ in range(2)] == [
        UNLIMITED] * 2


def test_a_refusal_bans(node):
    assert node.call("check", "strict", "a")["allowed"]
    assert node.call("check", "strict", "a")["retry_after_ms"] == 3_600_000
    assert node.call("refund", "strict", "a")["remaining"] == 0


@pytest.mark.threaded
def test_simultaneous_checks_get_exactly_the_limit(service):
    node = service("threads: 2\nrules: [{name: r, key: given, limit: 40/hour}]")
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(lambda _: node.call("check", "r", "a")["allowed"], range(200))) == 40


BAD_CALLS = [
    ("check", "", 400, "not valid JSON"),
    ("check", '{"rule": "three", "key": "a"', 400, "not valid JSON"),
    ("check", '{"rule": "three", "key": "a", "key": "b"}', 400, "duplicate"),
    ("check", b'{"rule": "three", "key": "\xff"}', 400, "not valid JSON"),
    ("check", "[" * 10_000, 400, "depth"),
    ("check", {"checks": [{}] * 200_000}, 400, "too many values"),
    ("check", [], 400, "object"),
    ("check", {"key": "a"}, 400, "rule"),
    ("check", {"rule": 'no"\n\\', "key": "a"}, 404, 'no"'),
    ("check", {"rule": "three\0", "key": "a"}, 404, "no rule"),
    ("check", {"rule": "three"}, 400, "needs one key"),
    ("check", {"rule": "three", "key": ""}, 400, "empty"),
    ("check", {"rule": "three", "key": {"a": 1}}, 400, "'key'"),
    ("check", {"rule": "three", "key": "k" * 8193}, 400, "8 KiB"),
    ("check", {"rule": "pair", "key": "a"}, 400, "combination"),
    ("check", {"rule": "three", "key": "a", "costs": 2}, 400, "'costs'"),
    *[("check", {"rule": "three", "key": "a", "cost": cost}, 400, "'cost'")
      for cost in (-1, 1.5, "1", True, 10**12 + 1, 1e300)],
    ("check", {"rule": "daily", "key": "a", "plan": "gold"}, 400, "no plan"),
    ("check", {"checks": []}, 400, "1 to 64"),
    ("check", {"checks": [{"rule": "three", "key": "a"}] * 65}, 400, "1 to 64"),
    ("check", {"checks": [{"rule": "three", "key": "a"}, 7]}, 400, "object"),
    ("check", {"checks": [{"rule": "three", "key": "a"}, {"rule": "x"}]}, 404, "'x'"),
    ("check", {"rule": "three", "key": "a", "plan": "p" * 2**20}, 413, "1 MiB"),
    ("charge", {"rule": "slots", "key": "a"}, 400, "in_flight"),
    ("release", {"rule": "slots", "key": "a"}, 400, "lease"),
    ("renew", {"rule": "slots", "key": "a"}, 400, "lease"),
    ("renew", {"rule": "three", "key": "a", "lease": "1"}, 400, "in_flight"),
    ("release", {"rule": "slots", "key": "a", "lease": "x"}, 400, "lease"),
    ("release", {"rule": "three", "key": "a", "lease": "1"}, 400, "in_flight"),
    ("refund", {"rule": "three", "key": "a", "at": -1}, 400, "'at'"),
    ("nothing", {}, 404, "route"),
]


def test_a_bad_call_is_told_why_and_spends_nothing(node):
    for operation, body, status, words in BAD_CALLS:
        answer = node.post(f"/v1/{operation}", body)
        assert answer.status == status and words in answer.json()["message"], (body, answer.body)
    assert node.call("peek", "three", "a")["remaining"] == 3
    wrong = node.request("/v1/check", door="api")
    assert (wrong.status, wrong["Allow"]) == (405, "POST")


def test_pipelined_chunked_and_continued_calls(node):
    body = '{"rule": "three", "key": "a"}'
    with node.connect(door="api") as client:
        client.send(encode_request("/v1/check", "POST", body=body) * 2)
        assert [client.read().json()["remaining"] for _ in range(2)] == [2, 1]
        client.ask("/v1/check", "POST", {"Transfer-Encoding": "chunked", "Expect": "100-continue"})
        assert client.read().status == 100
        client.send(f"3\r\n{body[:3]}\r\n{len(body) - 3:x}\r\n{body[3:]}\r\n0\r\n\r\n")
        assert client.read().json()["remaining"] == 0


def test_the_openapi_document_describes_the_server(serve):
    document = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
    node = serve(RULES + "    api: {listen: 0, token: t}")
    resolver, seen = jsonschema.RefResolver("", document), set()

    def follow(part):
        return resolver.resolve(part["$ref"])[1] if "$ref" in part else part

    def errors(value, part):
        schema = follow(part)["content"]["application/json"]["schema"]
        return list(jsonschema.Draft202012Validator(schema, resolver).iter_errors(value))

    def hold(path, body, token="t"):
        operation = document["paths"][path]["post"]
        answer = node.post(path, body, {"Authorization": f"Bearer {token}"})
        described = follow(operation["responses"][str(answer.status)])
        assert errors(answer.json(), described) == []
        sent = {name for name, _ in answer.fields if "ratelimit" in name.lower() or "Retry" in name}
        assert sent <= set(described.get("headers", {}))
        if answer.status in (200, 429):
            assert errors(body, operation["requestBody"]) == []
        seen.add((path, str(answer.status)))
        return answer.json()

    lease = hold("/v1/check", {"rule": "slots", "key": "a"})["lease"]
    posts = {path: item["post"] for path, item in document["paths"].items()
             if "post" in item and "servers" not in item}
    for path in posts:
        has_lease = path in ("/v1/release", "/v1/renew")
        call = ({"rule": "slots", "key": "a", "lease": lease} if has_lease
                else {"rule": "one", "key": "a"})
        for body in [call, call, {"checks": [call, call]}, {}, {**call, "rule": "x"},
                     {**call, "key": "k" * 2**20}]:
            hold(path, body)
        hold(path, call, token="wrong")
    for body in [{"rule": "three", "key": 7, "cost": 4}, {"rule": "trial", "key": ["a"]},
                 {"rule": "site"}, {"rule": "daily", "key": "a", "plan": "pro"}]:
        hold("/v1/check", body)
    # Every documented status was seen except 503, which only occurs while Redis is down.
    assert seen == {(path, status) for path, operation in posts.items()
                    for status in operation["responses"] if status != "503"}
    assert errors({"rule": "one", "costs": 1}, posts["/v1/check"]["requestBody"])
    auth = document["paths"]["/v1/auth"]["get"]["responses"]
    statuses = [node.request(f"/v1/auth{query}", door="api", headers={
        "X-Forwarded-Uri": "/daily", "Lifeguard-Token": token}).status
        for query, token in [("", "t"), ("", "t"), ("?deny=403", "t"), ("", "x")]]
    assert statuses == [200, 429, 403, 401] and set(map(str, statuses)) <= set(auth)


@pytest.mark.parametrize("body, status, remaining", [
    ('{"rule":"r","key":"k"}', 200, 8), ('{ "cost": 3, "key": "k", "rule": "r" }\n', 200, 6),
    ('{"rule":"r","key":"\\u006b"}', 200, 8), ('{"rule":"r","key":"k","cost":2 }', 200, 7),
    ('{"rule":"r","key":"k","cost":02}', 400, None), ('{"rule":"r","key":"k",}', 400, None),
    ('{"rule":"r","key":"k","key":"k"}', 400, None), ('{"rule":"r","key":"k"}x', 400, None),
    ('{"rule":"r","key":"k","cost":1,"cost":1}', 400, None), ('{"rule":"r","key":"k', 400, None),
])
def test_a_body_means_the_same_however_it_is_spelled(service, body, status, remaining):
    node = service("rules: [{name: r, key: given, limit: 10/hour}]")
    node.call("check", "r", ["k"])
    answer = node.post("/v1/check", body)
    assert (answer.status, answer.json().get("remaining")) == (status, remaining)
