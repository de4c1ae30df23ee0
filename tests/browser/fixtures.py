"""Chromium for any test. The fixtures are async, so tests that use them are too."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.harness import PATIENCE_S

FLAGS = [
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-component-update",
    "--disable-sync",
]
MONITOR = {"width": 1920, "height": 1080}
TABLET = {"width": 820, "height": 1180}
LAPTOP = {"width": 1280, "height": 800}

expect.set_options(timeout=PATIENCE_S * 1000)


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


async def visit(page, url):
    """Go to a page, and wait until its script has started and its socket is open."""
    await page.goto(url)
    await page.locator("body[data-ready][data-connection=live]").wait_for()
    return page


@pytest.fixture
async def page():
    """The test fails if a script throws, breaks the content security policy, or asks another host for anything."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    problems = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            problems.append(f"a request for {request.url}")

    async with async_playwright() as playwright, await launch(playwright) as browser:
        page = await browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", check_request)
        yield page
    assert not problems
