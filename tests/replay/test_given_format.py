"""--format reads what real servers write under the string in their configuration."""
import json
import os
import subprocess
import time
from datetime import datetime

import pytest

from harness.client import connect, wait_until
from harness.logs import line, refused
from harness.upstreams import is_listening, reserve_port

POLICY = """
    trusted_proxies: 127.0.0.1
    rules:
      - {name: all, match: {method: POST, path: /a/b}, limit: 1/hour, count_status: [404],
         key: [ip, 'query:q', 'header:X-Team', host]}
"""
TEAM = 'a "b" \\ | c'
NGINX = [
    """'$remote_addr - $remote_user [$time_local] "$request" '
       '$status $body_bytes_sent "$http_x_team" "$http_x_forwarded_for" $host'""",
    """'$time_iso8601 $http_x_forwarded_for $remote_addr $request $status $upstream_addr '
       '${host}:$server_port "$http_x_team"'""",
    r"""'$remote_addr | $msec\t$request_method\t$scheme://$host$request_uri\t$status\t'
       '$http_x_team\t$http_x_forwarded_for'""",
    """escape=json '{"at":"$time_local","who":"$remote_addr","how":"$request_method",'
       '"what":"$uri$is_args$args","end":$status,"team":"$http_x_team","site":"$host",'
       '"via":"$http_x_forwarded_for"}'""",
    """escape=json '$remote_addr $time_local "$http_x_team" "$request" $status $host '
       '"$http_x_forwarded_for" $http_absent'"""]
APACHE = [
    r'"%V:%p %h %l %u %t \"%r\" %>s %O \"%{X-Team}i\" \"%{X-Forwarded-For}i\""',
    r'"[%{%d/%b/%Y:%H:%M:%S}t.%{msec_frac}t %{%z}t] %{X-Forwarded-For}i %a %m %U%q %s 100%% %D '
    r'%{Host}i \"%!200{X-Team}i\""',
    r'"%{begin:usec}t\t%{c}a\t%r\t%<s\t%{x-team}i\t%{X-Forwarded-For}i\t%V\t%{UNIQUE_ID}e"']


def nginx(folder, port, strings):
    directive = f"log_format own {strings};"
    (folder / "config").write_text(f"""
        daemon off; master_process off; pid pid; events {{}}
        http {{ {directive} access_log log own; client_body_temp_path .; proxy_temp_path .;
                fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
                server {{ listen 127.0.0.1:{port}; return 404; }} }}""")
    return directive, ["nginx", "-p", folder, "-c", "config", "-e", "errors"]


def apache(folder, port, string):
    directive = f"LogFormat {string} own"
    (folder / "config").write_text("\n".join([
        *(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so"
          for name in ("mpm_prefork", "authz_core")),
        f"Listen 127.0.0.1:{port}", "ServerName localhost", "PidFile pid", "ErrorLog errors",
        "DocumentRoot .", directive, "CustomLog log own"]))
    return directive, ["apache2", "-X", "-d", folder, "-f", "config"]


@pytest.mark.parametrize("server, strings", [(nginx, each) for each in NGINX] +
                         [(apache, each) for each in APACHE])
def test_a_server_s_own_log_is_read_with_its_directive(replay, tmp_path, server, strings):
    log = tmp_path / "log"
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        directive, command = server(tmp_path, port, strings)
        process = subprocess.Popen(command, start_new_session=True, env={
            "PATH": os.environ["PATH"] + ":/usr/sbin", "TZ": "Asia/Kolkata"})
        try:
            wait_until(lambda: is_listening(port), "the server")
            for _ in range(2):
                with connect(port) as client:
                    client.request("/a/b?q=1", "POST", headers={
                        "Host": "shop.test", "X-Team": TEAM,
                        "X-Forwarded-For": "192.0.2.1, 203.0.113.7"})
            wait_until(lambda: log.read_text().count("POST") == 2, "the log")
        finally:
            process.kill()
            process.wait()
    wrapped = "".join(f"<14>1 - web1 nginx - - - {each}\n" for each in log.read_text().splitlines())
    for given, text in (directive, "log"), (strings.removeprefix("escape=json "), wrapped):
        report = replay(POLICY, text, "--format=" + given.replace("\n", " "))
        [(key, count)] = refused(report)
        assert (key.split("#")[0], count) == (f"203.0.113.7, 1, {TEAM}", 1)
        assert key.endswith(", shop.test") and report["skipped_lines"] == 0
        assert abs(datetime.fromisoformat(report["first"]).timestamp() - time.time()) < 600


def test_formats_may_be_repeated_and_field_names_their_variables(replay):
    log = "1709294400.5 192.0.2.1 ann 7\n1709294401 192.0.2.1 8 ann\n" + line(2)
    report = replay("rules: [{name: a, key: [ip, 'cookie:s'], limit: 1/hour}]", log,
                    "--format", "$msec $http_cf_connecting_ip $cookie_s $bytes_sent",
                    "--format", "%{sec}t %{CF-Connecting-IP}i %b %{s}C",
                    "--field", "ip=http_cf_connecting_ip")
    assert (report["requests"], report["refused"]) == (2, 1)
    assert report["skipped"][0]["problem"] == "it does not match --format"


def test_the_client_is_preferred_to_its_proxy_and_a_wrapper_is_not_a_part_of_the_line(replay):
    log = json.dumps({"log": "a 192.0.2.1 192.0.2.2 192.0.2.3 /b\n",
                      "__REALTIME_TIMESTAMP": "1709294400000000"}) + "\n"
    report = replay("rules: [{name: a, key: [ip, path], limit: 0/s}]", log, "--format",
                    "%V %{c}a %h %a %U")
    assert (report["first"], refused(report)) == ("2024-03-01T12:00:00Z", [("192.0.2.3, /b", 1)])


@pytest.mark.parametrize("given, words", [
    (' - [] ""', "single quotes"), ("$remote_addr$status", "nothing separates"),
    ("log_format a '$status", "not closed"), ("%h %", "directive"), ("$a " * 201, "over 200")])
def test_a_format_that_cannot_be_used_says_why(run, given, words):
    done = run("suggest", line(0), "--format", given)
    assert done.returncode == 2 and words in done.stderr


def test_a_line_that_almost_matches_in_many_ways_is_given_up(replay):
    given = "$msec $remote_addr " + "$a " * 30 + "$status"
    report = replay("rules: []", "1 ::1 " + "x " * 30 + "200\n1 ::1 " + "x " * 400_000 + "\n",
                    "--format", given)
    assert (report["requests"], report["skipped_lines"]) == (1, 1)
