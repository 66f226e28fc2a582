"""The Redis protocol, with real clients."""
import contextlib
import socket
import subprocess
import time

import pytest
import redis

RULES = """
    rules:
      - {name: three, key: given, limit: 3/hour}
      - {name: pair, key: [given, ip], limit: 1/hour}
      - {name: site, key: global, limit: 9/hour}
      - {name: free, key: given, limit: unlimited}
      - {name: slots, key: given, in_flight: 1}
      - {name: trial, key: given, in_flight: 1, mode: shadow}
"""


@pytest.fixture
def store(any_store):
    return any_store


@pytest.fixture
def node(service):
    return service(RULES)


@pytest.fixture
def run(node):
    with node.redis() as client:
        yield lambda text, *more: client.execute_command(*text.split(), *more)


def cli(node, *arguments, text=None):
    return subprocess.run(["redis-cli", "-p", str(node.ports["resp"]), *arguments], input=text,
                          capture_output=True, text=True, check=True, timeout=20).stdout


def converse(node, data):
    """Sends `data`, and returns all that the server sends before it closes the connection."""
    with node.connect(door="resp") as client:
        client.send(data).socket.shutdown(socket.SHUT_WR)
        return client.input.read()


def test_throttle_replies_as_redis_cell_does(run):
    hour = 3600
    for quantity, reply in [(6, [1, 5, 5, -1, 0]), (0, [0, 5, 5, -1, 0]), (1, [0, 5, 4, -1, 1]),
                            (3, [0, 5, 1, -1, 4]), (2, [1, 5, 1, 1, 4]), (1, [0, 5, 0, -1, 5]),
                            (0, [0, 5, 0, -1, 5]), (2**63 - 1, [1, 5, 0, -1, 5])]:
        got = run(f"CL.THROTTLE k 4 1 {hour}", quantity)
        assert got[:3] + [round(n / hour) if n > 0 else n for n in got[3:]] == reply
    assert run("cl.throttle other 15 30 60") == [0, 16, 15, -1, 2]


def test_a_refusal_never_says_to_retry_in_0_seconds(node):
    pipeline = node.redis().pipeline(transaction=False)
    for _ in range(200):
        pipeline.execute_command("CL.THROTTLE", "k", 0, 2000, 1)
    assert {reply[3] for reply in pipeline.execute() if reply[0]} == {1}


def test_a_key_keeps_its_usage_when_its_rate_or_period_changes(run):
    assert run("CL.THROTTLE k 15 10 20000 3")[2] == 13
    assert run("CL.THROTTLE k 15 100 20000")[:3] == [0, 16, 12]
    assert run("CL.THROTTLE k 15 1 86400")[:3] == [0, 16, 11]
    assert run("CL.THROTTLE k 15 1 600")[:3] == [0, 16, 10]


def test_peek_charge_and_refund(run):
    long_ago = int((time.time() - 7200) * 1e6)
    for command, reply in [("PEEK three k 3", [1, 3, 3]), ("CHARGE three k 4", [1, 3, 0]),
                           ("PEEK three k", [0, 3, 0]), ("REFUND three k 2", [1, 3, 1]),
                           (f"REFUND three k 1 {long_ago}", [1, 3, 1]),
                           ("CHECK three k", [1, 3, 0])]:
        assert run(f"LG.{command}")[:3] == reply, command


def test_a_slot_is_acquired_renewed_and_released(run):
    *verdict, lease = run("LG.ACQUIRE slots k")
    assert verdict[:3] == [1, 1, 0] and len(verdict) == 6
    assert run("LG.ACQUIRE slots k")[::6] == [0, 0]
    assert run("LG.RELEASE slots k 0")[0] == 1 and run("LG.PEEK slots k")[0] == 0
    assert run("LG.RENEW slots k", lease)[:3] == [1, 1, 0]
    assert run("LG.RELEASE slots k", lease)[:3] == [1, 1, 1]
    assert run("LG.RENEW slots k", lease)[:4] == [0, 1, 1, -1]
    allowed, limit, *_, lease = run("LG.ACQUIRE trial k")
    assert (allowed, limit) == (1, -1) and lease > 0


def test_del_forgets_a_key_and_databases_are_apart(node, run):
    assert [run("CL.THROTTLE k 0 1 3600")[0] for _ in range(2)] == [0, 1]
    assert node.redis(db=1).execute_command("CL.THROTTLE", "k", 0, 1, 3600)[0] == 0
    assert [run("DEL k absent k"), run("DEL k")] == [1, 0]
    assert run("CL.THROTTLE k 0 1 3600")[0] == 0


@pytest.mark.parametrize("command, message", [
    ("CL.THROTTLE k 1 1", "Cell error: Store error: Usage: cl.throttle <key> <max_burst>"),
    ("CL.THROTTLE k 1 1 1 1 1", "Usage"),
    ("CL.THROTTLE k x 1 1", "Cell error: Store error: Couldn't parse as integer: x"),
    ("CL.THROTTLE k 1 1 9223372036854775808", "Couldn't parse"),
    ("CL.THROTTLE k 1 0 1", "Cell error: Store error: Zero rates are not supported"),
    ("CL.THROTTLE k 1 1 0", "Zero rates"),
    ("CL.THROTTLE k 1 1 1 -1", "Negative"),
    ("CL.THROTTLE k -1 1 1", "Negative"),
    ("CL.THROTTLE k 1 1 99999999999", "366 days"),
    (f"CL.THROTTLE {'k' * 8193} 1 1 1", "8 KiB"),
    ("LG.CHECK nothing k", "unknown rule 'nothing'"),
    ("LG.CHECK slots k", "in_flight"),
    ("LG.CHARGE slots k", "in_flight"),
    ("LG.ACQUIRE three k", "LG.CHECK"),
    ("LG.RELEASE three k 1", "in_flight"),
    ("LG.RENEW slots k x", "lease"),
    ("LG.RELEASE slots k", "wrong number of arguments"),
    ("LG.REFUND three k 1 yesterday", "Unix time"),
    ("LG.CHECK three k -1", "cost"),
    ("LG.CHECK three", "empty"),
    ("LG.CHECK pair k", "combination"),
    ("DEL", "wrong number of arguments"),
    ("SET a b", "unknown command 'SET'"),
], ids=lambda text: text[:30])
def test_errors(run, command, message):
    with pytest.raises(redis.ResponseError, match=message):
        run(command)
    assert run("PING")


def test_check_uses_the_policys_rules_and_counters(node, run):
    assert run("LG.CHECK three a 2") == [1, 3, 1, 0, 3_600_000, 0]
    assert node.call("check", "three", "a")["remaining"] == 0
    refused = run("LG.CHECK three a")
    assert refused[:3] == [0, 3, 0] and 3_500_000 < refused[3] <= refused[4]
    assert run("LG.CHECK three b 4") == [0, 3, 3, -1, 0, 0]
    assert run("LG.CHECK free a") == [1, -1, -1, 0, 0, 0]
    assert [run("LG.CHECK site")[2], run("LG.CHECK site - 2")[2]] == [8, 6]
    assert run("LG.CHECK pair", '["a", "192.0.2.1"]')[0] == 1
    assert not node.call("check", "pair", ["a", "192.0.2.1"])["allowed"]


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli(node, protocol):
    assert cli(node, protocol, "CL.THROTTLE", "k", "15", "30", "60").split() == [
        "0", "16", "15", "-1", "2"]
    assert f"proto {protocol[1]}" in " ".join(cli(node, protocol, "HELLO").split())
    assert "loading:0" in cli(node, protocol, "INFO")
    assert "errors: 0, replies: 50" in cli(node, "--pipe", text="LG.CHECK three a\r\n" * 50)


@pytest.mark.threaded
def test_redis_benchmark_gets_exactly_what_it_asks_for(node, run):
    subprocess.run(["redis-benchmark", "-p", str(node.ports["resp"]), "-q", "-n", "4000", "-c", "5",
                    "-P", "16", "CL.THROTTLE", "k", "9999", "1", "86400"], check=True, timeout=60,
                   capture_output=True)
    assert run("CL.THROTTLE k 9999 1 86400 0")[2] == 6000


@pytest.mark.parametrize("transaction", [False, True])
def test_pipelined_replies_keep_their_order(node, transaction):
    pipeline = node.redis(client_name="test").pipeline(transaction)
    for index in range(600):
        pipeline.execute_command("CL.THROTTLE", "k", 999, 1, 86400).echo(index)
        pipeline.execute_command("LG.CHECK", "nothing", "k")
    replies = pipeline.execute(raise_on_error=False)
    assert [reply[2] for reply in replies[::3]] == list(range(999, 399, -1))
    assert list(map(int, replies[1::3])) == list(range(600))
    assert all(isinstance(reply, redis.ResponseError) for reply in replies[2::3])


def test_what_clients_send_on_connecting(node):
    hello, *rest = converse(node, "HELLO 3 AUTH default any SETNAME me\r\nPING\r\n"
                            "CLIENT SETINFO LIB-NAME x\r\nCLIENT MAINT_NOTIFICATIONS ON\r\n"
                            "SELECT 3\r\nCOMMAND DOCS\r\nCOMMAND\r\nHELLO 4\r\nAUTH x\r\n"
                            "QUIT\r\nPING\r\n").split(b"+PONG\r\n")
    assert hello.startswith(b"%7\r\n") and b"$5\r\nproto\r\n:3\r\n" in hello
    assert [line.split()[0] for line in b"".join(rest).splitlines()] == [
        b"+OK", b"-ERR", b"+OK", b"%0", b"*0", b"-NOPROTO", b"+OK", b"+OK"]


def test_a_spoilt_or_discarded_transaction_spends_nothing(node, run):
    replies = converse(node, "MULTI\nLG.CHECK three a\nNOPE\nEXEC\nMULTI\nLG.CHECK three a\n"
                             "DISCARD\nEXEC\n")
    assert b"-EXECABORT" in replies and replies.endswith(b"+OK\r\n-ERR EXEC without MULTI\r\n")
    assert run("LG.CHECK three a")[2] == 2


def test_inline_commands_may_quote(node):
    assert converse(node, b"\r\n  ECHO \"a \\x41\\n\\\"\"\necho 'b \\n\\''\r\n") == (
        b'$5\r\na A\n"\r\n$5\r\nb \\n\'\r\n')


def test_a_command_may_arrive_byte_by_byte(node):
    with node.connect(door="resp") as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n":
            client.send(bytes([byte]))
            time.sleep(0.002)
        assert client.read_exactly(10) == b"$4\r\na\r\nb\r\n"


def test_broken_input_gets_a_protocol_error_and_disturbs_nobody(node, run):
    for data in [b"*99999999999\r\n", b"*-1\r\n", b"*1\r\n$99999999999\r\n", b"*1\r\n$-5\r\n",
                 b"*1\r\n:1\r\n", b"*1\r\n*1\r\n", b"*1\r\n$1\r\nabc\r\n", b"*1\n$4\nPING\n",
                 b"*2\r\n$4\r\nECHO\r\n$5\r\nab", b"*" + b"0" * 100, b"a" * 70_000, b'ECHO "a\n',
                 b"*3\r\n" + (b"$600000\r\n" + b"a" * 600_000 + b"\r\n") * 2]:
        replies = converse(node, b"PING\r\n" + data)
        assert replies.startswith(b"+PONG\r\n-ERR Protocol error") and replies.count(b"\n") == 2
    assert converse(node, b"*1\r\n$5\r\na\r\n+b\r\n").count(b"\n") == 1
    assert b"not HTTP" in converse(node, "POST / HTTP/1.1\r\nHost: a\r\n\r\nLG.CHECK three a\r\n")
    assert run("LG.CHECK three a")[2] == 2


def test_a_client_that_never_reads_is_slowed_down(node, run):
    command, sent = b"ECHO " + b"x" * 1000 + b"\r\nCL.THROTTLE k 1 1 1\r\n", 0
    with node.connect(door="resp") as client:
        client.socket.settimeout(1)
        with contextlib.suppress(TimeoutError):
            while sent < 200 * 2**20:
                client.send(command * 1000)
                sent += len(command) * 1000
        assert sent < 50 * 2**20
        assert run("PING")


def test_a_slow_client_is_closed_but_an_idle_one_only_before_it_signs_in(serve):
    node = serve("resp: {listen: 0, token: t}\ntimeouts: {idle: 300ms, request: 100ms}")
    with node.connect(door="resp") as idle:
        assert idle.send("AUTH t\r\n").read_line() == "+OK"
        with node.connect(door="resp") as stranger, node.connect(door="resp") as slow:
            assert b"too long" in slow.send("*1\r\n").input.read()
            assert stranger.is_closed()
        assert idle.send("PING\r\n").read_line() == "+PONG"


def test_a_client_that_never_reads_is_cut_off_in_the_end(service):
    with service("timeouts: {transfer: 100ms}").connect(door="resp") as client:
        with pytest.raises(ConnectionError):
            while True:
                client.send((b"ECHO " + b"x" * 1000 + b"\r\n") * 1000)


def test_a_client_beyond_max_connections_is_told_so(service):
    node = service("max_connections: 1")
    with node.connect(door="resp") as first:
        assert first.send("PING\r\n").read_exactly(7) == b"+PONG\r\n"
        assert b"max number of clients" in node.connect(door="resp").input.read()


def test_too_much_for_one_command_or_transaction_is_an_error(node):
    large = b"*2\r\n$4\r\nECHO\r\n$600000\r\n" + b"a" * 600_000 + b"\r\n"
    for data, words in [(b"DEL" + b" k" * 65, b"up to 64"), (b"DEL" + b" k" * 1024, b"1,024"),
                        (b"DEL " + b"k" * 9000, b"8 KiB"), (b"HELLO 3 AUTH", b"Syntax error"),
                        (b"MULTI\r\n" + large * 2 + b"EXEC", b"1 MiB\r\n-EXECABORT")]:
        assert words in converse(node, data + b"\r\n")
