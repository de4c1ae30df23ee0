"""Chromium for any test. The fixtures are async, so tests that use them are too."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.harness import PATIENCE_S

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first starts in half the time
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
    return playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


async def visit(page, url):
    """Go to a page, and wait until its script has started and its socket is open."""
    await page.goto(url)
    await page.locator("body[data-ready][data-connection=live]").wait_for()
    return page


async def click(scope, label):
    await scope.get_by_role("button", name=label).click()


async def hide(page, selector):
    await page.add_init_script(f"""
        document.adoptedStyleSheets.push(new CSSStyleSheet());
        document.adoptedStyleSheets.at(-1).replaceSync("{selector} {{ display: none !important }}");
    """)


async def draw_nothing(page):
    """Hide the live panels' pictures, which take most of a browser's time, in a test that does not look at them."""
    await hide(page, ".panel .stage")


def add_copy_of_the_live_model(cell, pipeline, name):
    live = {"pipeline": pipeline, "name": cell.call("models/list", pipeline=pipeline)["active"]}
    (file := cell.folder / "model.zip").write_bytes(cell.post("models/download", **live).content)
    cell.call("models/add", pipeline=pipeline, name=name, upload=cell.upload(file))


@asynccontextmanager
async def watched_page(browser):
    """The test fails if a script throws, breaks the content security policy, or asks another host for anything."""
    problems = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            problems.append(f"a request for {request.url}")

    context = await browser.new_context(viewport=LAPTOP)
    context.set_default_timeout(PATIENCE_S * 1000)
    page = await context.new_page()
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", check_request)
    yield page
    assert not problems


@pytest.fixture
async def chromium():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    async with async_playwright() as playwright, await launch(playwright) as browser:
        yield browser


@pytest.fixture
async def page(chromium):
    async with watched_page(chromium) as page:
        yield page


@pytest.fixture
async def other_page(chromium):
    """A second user's browser, which shares no cookies or storage with `page`."""
    async with watched_page(chromium) as page:
        yield page
