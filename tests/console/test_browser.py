import pytest
from playwright.sync_api import expect

from pipeline.contracts.stages import STAGE_NAMES
from tests.console.browser import browser_page, needs_chromium
from tests.console.served import HOSTILE_ID, packet

pytestmark = needs_chromium


@pytest.fixture
def page(served):
    with browser_page() as page:
        page.goto(served.console)
        yield page


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def status(page):
    return page.locator("h1 + .pill")


def test_a_presenter_steps_a_reading_through_the_running_pipeline(page, served):
    press(page, "Step one through by hand")
    current = page.locator(".field", has_text="IRMS_R").locator(".value")
    expect(current).to_have_text("12.6286 A")
    for version, stage in enumerate(STAGE_NAMES, start=1):
        expect(page.locator(".waits")).to_have_text(f"Waits for {stage}, which is being held.")
        assert served.buffer("EXAMPLE")["state_version"] == version
        press(page, f"Release to {stage} →")
        if stage == "calibration":
            expect(current).to_have_text("12.6286 → 252.572 A")
    expect(status(page)).to_have_text("completed")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".buffer")).to_contain_text("Deleted")


def test_a_fault_button_brings_retries_and_healing_brings_recovery(page):
    press(page, "window")
    press(page, "Fail all")
    expect(page.locator(".active")).to_contain_text("fail window")
    press(page, "Follow a new reading")
    expect(page.locator(".run .failed").first).to_contain_text("window.failed.v1")
    expect(page.locator(".run .retry").first).to_contain_text("retry 1 of 1000 to window")
    press(page, "Pipeline", "link")
    expect(page.locator("[data-links=window]")).to_contain_text("1 retrying")
    expect(page.locator("[data-term='under way'] b")).to_have_text("1")
    press(page, "Heal all")
    expect(page.locator("[data-term='under way'] b")).to_have_text("0")
    page.go_back()
    expect(status(page)).to_have_text("completed")
    expect(page.locator(".run .passed", has_text="window.ready.v1")).to_contain_text("passed on attempt")


def test_a_reading_that_failed_for_good_is_redriven_by_button(page, served):
    press(page, "Fail for good")
    expect(page.locator(".active")).to_contain_text("fail synthesis")
    served.complete(packet("BUTTON"))
    press(page, "Heal")
    page.locator("nav").get_by_text("Failures").click()
    expect(page.locator(".failed")).to_contain_text("INJECTED_FAULT")
    press(page, "Redrive")
    expect(page.locator(".failed")).to_contain_text("No reading has failed for good")


@pytest.mark.parametrize("fault", ["Pause", "Kill"])
def test_the_console_shows_a_stage_that_is_away(page, served, fault):
    press(page, fault)
    expect(page.locator(".active")).to_contain_text("synthesis")
    served.post(packet(fault))
    expect(page.locator(".state")).to_contain_text("synthesis down")
    press(page, "Flush Redis")
    expect(page.locator(".notice")).to_contain_text("Redis is empty")
    press(page, "Heal all")
    expect(page.locator(".state")).to_have_text("all services up")
    expect(page.locator(".newest li", has_text=fault.upper())).to_contain_text("completed")


def test_device_text_stays_text(page, served):
    served.complete([packet(HOSTILE_ID, "2026-03-12T10:00:00Z", VRMS_R=231), {"device_id": HOSTILE_ID}])
    page.locator(".newest li", has_text=HOSTILE_ID).first.locator("a.figure").click()
    expect(page.locator(".field", has_text="device_id")).to_contain_text(HOSTILE_ID)
    press(page, HOSTILE_ID, "link")
    expect(page.locator("h1")).to_have_text(HOSTILE_ID)
    expect(page.locator(".legend").first).to_contain_text("R 231 V")
    page.locator("nav").get_by_text("Failures").click()
    expect(page.locator(".rejected")).to_contain_text(HOSTILE_ID)
    assert page.locator("main img").count() == 0
