import re
from html import unescape

from playwright.sync_api import expect

from tests.console.browser import browser_page, needs_chromium
from tests.processes.running import cinga

ABOUT = "</style><script>alert(1)</script> & <b>more</b>"
SCENARIO = f"""
about = "{ABOUT}"
fleet = {{ devices = 1, readings = 1 }}
expect = {{ completed = 2 }}
faults = [{{ kind = "fail", stage = "window", count = 1 }}]
"""


def report_of(folder, scenario, *options):
    (folder / "mine.toml").write_text(scenario)
    result = cinga("scenario", "run", "mine.toml", "--report", "report.html", *options, cwd=folder)
    assert result.returncode == 1, result.stderr
    return (folder / "report.html").read_text("utf-8")


def test_the_scenario_in_a_report_repeats_the_run(tmp_path):
    report = report_of(tmp_path, SCENARIO, "--seed", 7)
    assert "seed 7" in report
    story, scenario = re.match(r"(.*)<pre[^>]*>(.*)</pre>", report, re.DOTALL).groups()
    assert report_of(tmp_path, unescape(scenario)).startswith(story)


@needs_chromium
def test_a_report_stands_alone_and_tells_the_story(tmp_path):
    report_of(tmp_path, SCENARIO)
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("article > p")).to_have_text(ABOUT)
        expect(page.locator("header .pill")).to_have_text("FAIL")
        expect(page.locator(".checks")).to_contain_text("expect.completed: 1, and should be 2")
        expect(page.locator("tr", has_text="retry 1 of 3 goes to window")).to_contain_text("5.0")
        assert len(requests) == 1
