"""Double-taps every button of the demo's pages. The buttons are found as they appear, so a new one is covered."""

import asyncio
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from tests.browser.fixtures import add_copy_of_the_live_model, draw_nothing, hide, visit
from tests.harness import PATIENCE_S, wait_for

STREAMED = ("/trace", "/draft")  # these flow by themselves, and no tap starts them
MUST_BE_REACHED = {
    *("models/activate", "models/rollback", "models/remove", "jobs/start", "jobs/cancel"),
    *("recordings/start", "recordings/stop", "recordings/remove"),
    *("pipelines/force/stop", "pipelines/force/start", "pipelines/force/tare", "pipelines/cursor/recenter"),
    *("pipelines/pick/save_part", "pipelines/emg/cue", "pipelines/points/capture"),
}
# What has just appeared goes first, so each step of a wizard is explored, and what removes something goes last.
# Buttons that differ only in their numbers or their row count as one, and so does a list of choices.
NEXT_BUTTON = """(seen) => {
    const buttons = [...document.querySelectorAll("main button:enabled")].filter((each) => each.checkVisibility());
    buttons.forEach((button) => (button.appeared ??= seen.length));
    const place = (button) => button.closest(".panel")?.dataset.pipeline ?? button.closest("[data-tab]")?.dataset.tab;
    const isChoice = (button) => button.matches("[data-repeats][aria-pressed]:not([id])") && button.onclick;
    const label = (button) => (isChoice(button) ? button.parentNode.id : button.textContent.replace(/[\\d.:]+/g, ""));
    const key = (button) => `${place(button) ?? location.pathname}: ${label(button)}`;
    const removes = (button) => /Remove|Forget|again/.test(button.textContent);
    buttons.sort((a, b) => removes(a) - removes(b) || b.appeared - a.appeared);
    const button = buttons.find((each) => !seen.includes(key(each)));
    for (const field of button?.form?.querySelectorAll("input:invalid:not([type=file])") ?? []) {
        field.value = field.type === "number" ? 30 : `name ${seen.length}`;
    }
    window.nextButton = button;
    return button && key(button);
}"""
MIDDLE = """() => {
    dispatchEvent(new Event("input")); // as typing does, this ends the wait after the last tap
    document.querySelectorAll(".toast").forEach((toast) => toast.remove());
    window.wasHit = false;
    nextButton.addEventListener("click", () => (window.wasHit = true), { once: true });
    nextButton.scrollIntoView({ block: "center" });
    const box = nextButton.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
}"""
# A dialog stays for a moment after it closes, and only then is its answer acted on.
IS_IDLE = "() => !!document.querySelector('dialog[open]') || !document.querySelector('dialog, [aria-busy]')"
CATCH_UP = """async (nowS) => {
    const stream = await import("/static/js/stream.js");
    while (stream.status.t_s < nowS) await new Promise((resolve) => setTimeout(resolve, 20));
}"""
CHOOSE_IN_DIALOG = "() => !!(window.nextButton = [...document.querySelectorAll('dialog[open] button')].at(-1))"


class Tapper:
    def __init__(self, page, cell):
        self.page, self.cell = page, cell
        self.seen = []
        self.sent = []
        self.repeats = {}
        self._unanswered = set()
        self._changing = changing_commands(cell)
        page.on("request", self._note)
        page.on("requestfinished", self._unanswered.discard)
        page.on("requestfailed", self._unanswered.discard)

    def _note(self, request):
        if (path := urlsplit(request.url).path) in self._changing:
            self.sent.append(path.removeprefix("/api/v1/"))
            self._unanswered.add(request)

    async def tap_all(self):
        while key := await self.page.evaluate(NEXT_BUTTON, self.seen):
            print(key)  # pytest shows how far a failed test came
            before = len(self.sent)
            await self._double_tap(key)
            if await self.page.evaluate("() => wasHit"):  # or else the live page moved it, and it comes up again
                self.seen.append(key)
            if await self.page.evaluate(CHOOSE_IN_DIALOG):
                await self._double_tap(f"{key}, in its dialog")
                await self.page.keyboard.press("Escape")
            if self.sent[before:]:  # the stream may bring other buttons, or move them
                await self.page.evaluate(CATCH_UP, self.cell.status()["t_s"])
            await asyncio.sleep(0.1)  # for the lists that the page then reads

    async def _double_tap(self, key):
        """The second tap comes at the worst moment: when the first has been answered, and the page has changed."""
        await self.page.mouse.move(*await self.page.evaluate(MIDDLE))
        await self._tap(1)
        before = len(self.sent)
        await self._tap(2)
        if self.sent[before:]:
            self.repeats[key] = self.sent[before:]

    async def _tap(self, count):
        await self.page.mouse.down(click_count=count)
        await self.page.mouse.up(click_count=count)
        async with asyncio.timeout(PATIENCE_S):
            while not await self.page.evaluate(IS_IDLE) or self._unanswered:
                await asyncio.sleep(0.02)


def changing_commands(cell):
    paths = cell.http.get("/openapi.json").json()["paths"]
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    return {
        path
        for path, post in posts.items()
        if not post.get("description", "").endswith("Access: viewer.") and not path.endswith(STREAMED)
    }


@pytest.mark.timeout(300)
async def test_no_second_tap_sends_a_command(page, demo):
    add_copy_of_the_live_model(demo, "force", "copy")
    wait_for(lambda: demo.call("pipelines/pick/calibration")["live"])  # until then the demo itself uses the wizard
    await draw_nothing(page)
    await hide(page, "#alerts")  # an alarm's bar comes and goes when it likes, and moves the buttons under a tap
    tapper = Tapper(page, demo)
    await visit(page, f"{demo.url}/changes")
    for address in await page.locator("nav a").evaluate_all("links => links.slice(1).map(link => link.href)"):
        await visit(page, address)
        await tapper.tap_all()
        for tab in (await page.get_by_role("tab").all())[1:]:
            await tab.click()
            await expect(tab).to_have_attribute("aria-selected", "true")
            await tapper.tap_all()
    assert tapper.repeats == {}
    assert MUST_BE_REACHED - set(tapper.sent) == set()
