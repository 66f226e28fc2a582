"""The HTML report, in a browser."""
import re

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness.client import wait_until
from harness.logs import line, lines, refused
from harness.seed import seeded_random


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def rows(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))", selector)

    def chart(self, selector, expression):
        return self.browser.execute_script(
            f"const chart = Chart.getChart(document.querySelector(arguments[0])); "
            f"return {expression}", f"{selector} canvas")

    def bar_colours(self, selector):
        """The theme's name for the colour of each bar that has clients, by its label."""
        return self.chart(selector, """Object.fromEntries(chart.getDatasetMeta(0).data.flatMap(
            (bar, i) => chart.data.datasets[0].data[i] ? [[chart.data.labels[i],
                ['good', 'bad'].find((name) => getComputedStyle(document.body)
                    .getPropertyValue('--' + name).trim() === bar.options.backgroundColor)]] : []))
            """)


@pytest.fixture
def show(run, browser, tmp_path):
    def start(*arguments, width=1280, theme="light", **options):
        done = run(*arguments, "--html", "page.html", **options)
        assert done.returncode == 0, done.stderr
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600})
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})
        browser.get((tmp_path / "page.html").as_uri())
        return Page(browser)
    yield start
    assert browser.get_log("browser") == []


def client(number):
    return f"198.51.{number // 250}.{number % 250}"


def ramp(count):
    """Client N sends N requests, one each second."""
    return "".join(line(second, client(number)) for second in range(count)
                   for number in range(second + 1, count + 1))


def test_it_stands_alone_and_keeps_text_as_text(show, browser):
    nasty = "</script><script>console.error(1)</script>"
    log = lines(range(6), request=f"GET /?q={nasty}") + line(900, request="GET /?q=b") + nasty
    page = show("replay", "rules: [{name: a, key: 'query:q', limit: 2/minute}]\n", log,
                "--against", "rules: []\n")
    assert page.text("#answer .headline") == "file-1 would refuse 4 of 7 requests (57.1%)."
    assert page.rows("#rule-0") == [[nasty, "4", "6", "6", "1 Mar 12:00"]]
    assert nasty in page.text("#skipped")
    assert page.text("#inputs").startswith("file-1 against file-4, on file-2, 2024-03-01 12:00")
    assert browser.title == "Lifeguard replay"
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.mark.parametrize("written, rest", [
    ("limit: 50 per 15 minutes", ""), ("limit: 6/minute", ", burst: 5, ban: [1m, 5m]"),
    ("quota: 40/day", ", mode: shadow"), ("limit: 20/hour", ", count_status: [401], ban: 10m"),
    ("limit: 2.50 USD/hour", ", cost: 0.05")])
def test_each_position_of_the_slider_agrees_with_a_replay_of_its_line(show, replay, written, rest):
    chance = seeded_random()
    log = "".join(line(second, client(int(chance.paretovariate(1)) % 12),
                       status=chance.choice([200, 401])) for second in range(1500))
    policy = "rules: [{name: a, %s%s}, {name: b, key: network, limit: 40/minute}]\n"
    page = show("replay", policy % (written, rest), "-", input=log)
    slider, seen = page.find("#rule-0 [type=range]"), {}
    assert page.text("#rule-0 pre") == written
    for key in Keys.HOME, *[Keys.RIGHT] * int(slider.get_attribute("max")):
        slider.send_keys(key)
        limit = page.text("#rule-0 pre")
        report = replay(policy % (limit.replace(",", ""), rest), log)
        rule = report["rules"][0]
        seen[limit] = rule["refused"]
        assert re.search(rf"efuses? {rule['refused']:,} of 1,500 requests .* from "
                         rf"{rule['refused_clients']} of", page.text("#rule-0 .outcome"))
        assert [(row[0], row[1]) for row in page.rows("#rule-0")] == [
            (each["key"], f"{each['refused']:,}") for each in report["clients"]
            if each["rule"] == "a"]
        assert limit == written or (f"refuse {report['refused'] + report['shadow_refused']:,} in "
                                    "all") in page.text("#rule-0 .notes")
    assert len(seen) >= 8 and len(set(seen.values())) >= 4
    page.find("#rule-0 .slider button").click()
    page.find("#rule-0 .copyable button").click()
    assert page.browser.execute_script("return getSelection().toString()") == written


def test_the_chart_has_exact_peaks_and_a_line_that_follows_the_limit(show):
    policy = "rules: [{name: a, limit: 7/minute}, {name: b, limit: 0/s, mode: shadow}]\n"
    page = show("replay", policy, ramp(10))
    assert page.chart("#rule-0", "chart.data.datasets[0].data.filter(Boolean)") == [1] * 8 + [2]

    def bars_before_line():
        return page.chart("#rule-0", """(() => {
            const {left, right, top} = chart.chartArea, width = Math.round(right - left);
            const row = chart.ctx.getImageData(left, top - 2, width, 1).data;
            const x = [...Array(width).keys()].find((i) => row[4 * i + 3] > 200);
            return Math.round(x / width * chart.data.labels.length); })()""")
    assert bars_before_line() == 7
    assert [peak for peak, name in page.bar_colours("#rule-0").items() if name == "bad"] == [
        "10", "8"]
    page.find("#rule-0 [type=range]").send_keys(Keys.LEFT)
    assert (page.text("#rule-0 pre"), bars_before_line()) == ("limit: 4/minute", 4)
    assert page.bar_colours("#rule-0")["5"] == "bad"
    assert page.bar_colours("#rule-1") == {"1": "bad"}


def test_every_refused_client_can_be_found_sorted_and_searched(show):
    page = show("replay", "rules: [{name: a, limit: 10/minute}]\n", ramp(40))
    assert "15 of 30 clients" in page.text("#rule-0 .list-footer")
    page.find("#rule-0 .list-footer button").click()
    assert [row[:2] for row in page.rows("#rule-0")] == [
        [client(number), str(number - 10)] for number in range(40, 10, -1)]
    for column, first in (1, 11), (1, 40), (2, 40), (2, 11):
        page.find(f"#rule-0 th:nth-child({column}) button").click()
        assert page.rows("#rule-0")[0][0] == client(first)
    page.find("#rule-0 [type=search]").send_keys(" .0.17")
    assert page.rows("#rule-0") == [[client(17), "7", "17", "17", "1 Mar 12:00"]]


def test_the_page_names_its_bound(show):
    log = "".join(line(0, client(number)) for number in [*range(10_500), 10_499])
    page = show("replay", "rules: [{name: a, limit: 0/s}]\n", log)
    assert "only the 10,000 most refused of 10,500" in page.text("#rule-0 .list-footer")
    assert page.rows("#rule-0")[0][0] == client(10_499) and "10,000" in page.text("#bound")


def test_a_comparison_leads_with_those_refused_for_the_first_time_and_adds_up(show):
    log = ramp(34) + lines(range(40, 50), "192.0.2.1", "GET /old")
    page = show("replay", "rules: [{name: a, limit: 20/minute}]\n", log, "--against",
                "rules: [{name: a, limit: 24/m}, {name: b, match: {path: /old}, limit: 3/h}]\n")
    assert page.text("main > :first-child .headline") == (
        "43 more refused, and 4 clients for the first time.")
    assert page.rows("#against .changed:first-child") == [
        [client(20 + count), "0", str(count)] for count in (4, 3, 2, 1)]
    assert re.findall(r"(\d+) clients?, with (\d+ \w+)", page.text("#against")) == [
        ("4", "10 more"), ("10", "40 more"), ("1", "7 fewer")]


def test_a_changed_shadow_rule_shows_in_a_comparison(show):
    policy = "rules: [{name: a, limit: 50/minute}, {name: b, limit: %d/minute, mode: shadow}]\n"
    page = show("replay", policy % 3, ramp(5), "--against", policy % 4)
    assert page.text("#against .headline").startswith("0 more refused")
    assert page.text("#against-shadow .headline") == (
        "With the rules in shadow mode, 2 more refused, and 1 client for the first time.")
    assert "Once its rules are enforced, file-1 would refuse 3 of 15" in page.text("#answer")


def test_overruled_rejected_and_denied_requests_show_and_add_up(show):
    log = (lines(range(10)) + line(20, client(1), "GET /api?k=1") +
           lines(range(30, 34), client(2), "GET /api") + lines([40, 41], client(3), "GET /.env"))
    page = show("replay", """
        deny: {path: /.env}
        rules:
          - {name: wide, limit: 100/minute}
          - {name: narrow, limit: 7/minute}
          - {name: keyed, match: {path: /api}, key: 'query:k', if_missing: refuse, limit: 9/s}
        """, log)
    assert page.text("#answer .headline") == "file-1 would refuse 9 of 17 requests (52.9%)."
    assert page.text("#outcomes") == ("In all: 8 within the limits, 3 refused by a limit, 2 denied "
                                      "and 4 rejected for their key or path.")
    assert page.text("#rule-0 .outcome").startswith("Refuses 0 of 11 requests")
    assert page.text("#rule-0 .notes") == "Of the rest, 8 pass and 3 are refused by another rule."
    assert "4 are rejected for their key" in page.text("#rule-2 .notes")
    assert page.text("#rejection-0 h2").startswith("401 from keyed")
    assert [page.rows(f"#rejection-{index}")[0][:2] for index in (0, 1)] == [
        [client(2), "4"], [client(3), "2"]]


@pytest.mark.parametrize("width, theme", [(1280, "light"), (360, "dark")])
def test_a_few_refusals_in_three_months_can_be_seen(show, width, theme):
    twice = [day * 86400 + 100 for day in range(0, 90, 2)]
    seconds = sorted([*range(0, 90 * 86400, 200), *twice, *twice])
    page = show("replay", "rules: [{name: a, limit: 1/minute}]\n", lines(seconds), width=width,
                theme=theme)
    bars = page.chart("#traffic", """chart.getDatasetMeta(0).data.map((bar, i) =>
        [chart.data.datasets[0].data[i], bar.width, bar.height]).filter(([count]) => count)""")
    assert sum(count for count, _, _ in bars) == 45
    assert all(width >= 3 and height >= 4 for _, width, height in bars)


def test_on_a_phone_in_the_dark_nothing_overflows_and_no_number_breaks(show, browser):
    clients = ["203.100.113.200", "2001:db80:85a3:8d3f::1", "a" * 100]
    policy = "rules: [{name: a, key: [method, ip, path], limit: 1/minute}]\n"
    page = show("replay", policy, "".join(line(0, each) * 1200 for each in clients), "--against",
                "rules: []\n", width=320, theme="dark")
    assert browser.execute_script("return document.documentElement.scrollWidth") == 320
    assert page.find("body").value_of_css_property("background-color") == "rgba(14, 20, 27, 1)"
    assert {"203.100.113.200", "85a3:"} <= set(browser.execute_script(
        "return [...document.querySelectorAll('#rule-0 .unbroken')].map((s) => s.textContent)"))
    assert browser.execute_script("return [...document.querySelectorAll('.unbroken')]"
                                  ".every((span) => span.getClientRects().length === 1)")


def test_suggest_s_page_leads_with_the_policy(show, browser, replay):
    log = ramp(30) + line(700, "203.0.113.9") * 900
    page = show("suggest", log)
    assert (browser.title, page.text("#inputs")[:12]) == ("Lifeguard suggest", "From file-1,")
    assert page.text("main > :first-child .headline").startswith("These limits would refuse")
    assert "It refuses 203.0.113.9." in page.text("#answer")
    assert [key for key, _ in refused(replay(page.text("#answer pre"), log))][:1] == ["203.0.113.9"]


def test_rules_beyond_eight_have_their_clients_but_no_slider(show):
    rules = ", ".join(f"{{name: r{count}, limit: {count}/minute, mode: shadow}}"
                      for count in range(1, 11))
    page = show("replay", f"rules: [{rules}]\n", ramp(12))
    assert len(page.browser.find_elements(By.CSS_SELECTOR, "[type=range]")) == 8
    page.find("#answer a[href='#rule-9']").click()
    assert [row[0] for row in wait_until(lambda: page.rows("#rule-9"))] == [
        client(12), client(11)]
    assert "were not tried" in page.text("#rule-9")
