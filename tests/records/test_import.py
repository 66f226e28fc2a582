"""`lifeguard customer import`."""
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import wait_until
from harness.records import MONTHLY, customer_command, listing, put, send, whose

CSV = ("name,plan,keys,timezone,billing_day,limits.monthly\n"
       "acme,pro,a1 a2,Asia/Tokyo,17,\n"
       '"Zoë, Inc.",,z1,,,"1,000/month"\n'
       "'=1+1,,,,,\n")
YAML = """
acme: {plan: pro, keys: [a1, '${SECOND}'], timezone: Asia/Tokyo, billing_day: 17}
Zoë, Inc.:
  keys: z1
  limits: {monthly: 1000/month}
=1+1:
"""
SEMICOLONS = ("Customer;Plan;API key;API key;Time zone;Billing Day;limits.monthly;\r\n"
              " acme\xa0;pro;a1;a2;Asia/Tokyo;17;;\r\n;;;;;;;\r\n"
              "Zoë, Inc.;;z1;;;;1,000/month;\r\n=1+1\r\n\r\n")
FILES = {"plain.csv": CSV.encode(), "list.yaml": YAML.encode(), "no-extension": CSV.encode(),
         "excel.csv": SEMICOLONS.encode("utf-8-sig"), "marked.csv": f"sep=;\n{SEMICOLONS}".encode(),
         "unicode.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
         "old-mac.csv": CSV.replace("\n", "\r").encode()}


def import_file(node, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return customer_command(node, "import", path, env={"SECOND": "a2"})


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_customers(start_node, tmp_path, name):
    node = start_node("records: lifeguard.db")
    result = import_file(node, tmp_path / name, FILES[name])
    assert result.returncode == 0 and "added: 3" in result.stdout, result.stderr
    assert [{**each, "keys": len(each["keys"])} for each in listing(node)] == [
        {"name": "=1+1", "keys": 0, "source": "records"},
        {"name": "Zoë, Inc.", "keys": 1, "limits": {"monthly": "1,000/month"}, "source": "records"},
        {"name": "acme", "plan": "pro", "keys": 2, "timezone": "Asia/Tokyo", "billing_day": 17,
         "source": "records"}]
    assert [whose(node, key) for key in ("a1", "a2", "z1")] == ["acme", "acme", "Zoë, Inc."]


@pytest.mark.parametrize("name, content, message", [
    ("a.csv", "name,plan\r\nok,pro\r\n\r\nbad,gold\r\n", "a.csv, row 4: plan: the policy has no"),
    ("a.csv", "name,keys\na,secret\nb,secret\n",
     "row 3: keys: one of them belongs to customer 'a'"),
    ("a.csv", "name,keys\nok,fine\nb,taken-secret\n", "row 3: keys: one of them belongs to"),
    ("a.csv", "name\na\na\n", "row 3: name: customer 'a' is listed twice"),
    ("a.csv", "name,plan\n,pro\n", "row 2: name:"), ("a.csv", "name,palm\n", "column 2 has an unk"),
    ("a.csv", "acme,secret\n", "one must be 'name'"), ("a.csv", "", "the file is empty"),
    ("a.csv", "name,plan\nAcme, Inc.,pro\n", "row 2: column 3 has no title"),
    ("a.csv", 'name\n"open\n', "never closed"),
    ("a.csv", b"name\nZo\xeb\n", "a.csv:2:1: this is not"),
    ("a.csv", "name,keys\na,1.23457E+15\n", "rounded a key"),
    ("a.yaml", "ok: {}\nbad: {billing_day: 40}\n", "a.yaml, line 2: billing_day:"),
    ("a.yaml", "ok: {}\nbad: {kyes: [secret]}\n", "a.yaml:2:"), ("a.yaml", "", "the file is empty"),
    ("a.json", '{"customers": [{"name": "a", "keys": [secret]}]}', "not valid JSON"),
    ("a.json", '{"customers": [{"name": "a"}], "next": "a"}', "only the first page")])
def test_one_mistake_imports_nothing(start_node, tmp_path, name, content, message):
    node = start_node("records: lifeguard.db")
    before = put(node, "old", keys=["taken-secret"])
    result = import_file(node, tmp_path / name, content)
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert "secret" not in result.stderr and listing(node) == [before]


def test_a_listing_can_be_imported_again(start_node, records, tmp_path):
    source = start_node("records: source.db",
                        MONTHLY + "customers: {listed: {keys: [f], plan: pro}}")
    put(source, "${HOME} 🦀\n", keys=["k"], billing_day=31, limits={"monthly": "unlimited"})
    target = start_node(records)
    exported = customer_command(source, "list", "--json").stdout
    assert import_file(target, tmp_path / "all.json", exported).returncode == 0
    assert listing(target) == [{**each, "source": "records"} for each in listing(source)]
    assert "Replaced: 2" in import_file(target, tmp_path / "all.json", exported).stdout


def test_two_customers_can_swap_keys_in_one_import(node, tmp_path):
    put(node, "a", keys=["1"])
    put(node, "b", keys=["2"])
    assert import_file(node, tmp_path / "swap.csv", "name,key\na,2\nb,1").returncode == 0
    assert [whose(node, "1"), whose(node, "2")] == ["b", "a"]


def lines_of(count):
    return "".join(json.dumps({"name": f"c{index}", "keys": [f"k{index}"]}) + "\n"
                   for index in range(count))


def test_a_large_import_is_paged_back_whole(node):
    assert send(node, "POST", "/v1/customers", lines_of(25_000)).json()["added"] == 25_000
    assert sorted(each["name"] for each in listing(node)) == sorted(f"c{n}" for n in range(25_000))


def test_an_import_wins_through_while_other_nodes_keep_changing(start_node, fleet_store):
    importer, other = start_node(fleet_store), start_node(fleet_store)
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(send, importer, "POST", "/v1/customers", lines_of(10_000))
        changes = 0
        while not importing.done():
            put(other, f"sign-up-{(changes := changes + 1)}", keys=[f"s{changes}"])
    assert importing.result().status == 200
    wait_until(lambda: {node.metrics()["records_customers"] for node in (importer, other)}
               == {10_000 + changes})


def test_a_merge_does_not_undo_what_another_node_changes_meanwhile(start_node, fleet_store):
    importer, other = start_node(fleet_store), start_node(fleet_store)
    plans = itertools.cycle(["free", "pro"])

    def overtaken_import():
        importing = pool.submit(send, importer, "POST", "/v1/customers?merge=1", lines_of(10_000))
        while not importing.done():
            put(other, "c0", plan=next(plans))
        return importing.result().status != 200 and importing.result()
    with ThreadPoolExecutor(1) as pool:
        answer = wait_until(overtaken_import)
    assert (answer.status, answer.json()["error"]) == (409, "changed_meanwhile")
    assert [each["line"] for each in answer.json()["problems"]] == [1]


def test_an_import_that_is_cut_off_is_whole_or_absent(start_node, fleet_store, shared_redis):
    """The importer dies while it stages its records, and again just after its commit."""
    for key_pattern, expected in ("*staged:*", {0, 20_000}), ("*pending", {20_000}):
        importer = start_node(fleet_store)
        prefix = fleet_store.split("prefix: ")[1].split(",")[0]
        with importer.connect(door="admin") as connection:
            connection.ask("/v1/customers", "POST", {"Host": "localhost"}, lines_of(20_000))
            wait_until(lambda: shared_redis.client.keys(f"{prefix}:{key_pattern}")
                       or importer.metrics()["records_customers"])
            importer.kill()
        assert start_node(fleet_store).metrics()["records_customers"] in expected


def test_a_spreadsheet_changes_only_what_it_has_a_column_for(node, tmp_path):
    before = put(node, "acme", keys=["k"], billing_day=5, timezone="Asia/Tokyo")
    assert import_file(node, tmp_path / "a.csv", "name,plan,billing_day\nacme,pro,").returncode == 0
    del before["billing_day"]
    assert listing(node) == [{**before, "plan": "pro"}]
