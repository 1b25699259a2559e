"""Headless Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 90_000

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")


@contextmanager
def browser_page():
    """Fails on leaving if a script threw, a dialog opened, or the page broke its content policy."""
    expect.set_options(timeout=PATIENCE_MS)
    mishaps = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: mishaps.append(str(error)))
        page.on("dialog", lambda dialog: mishaps.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda message: "Content Security Policy" in message.text and mishaps.append(message.text))
        yield page
        browser.close()
    assert not mishaps
