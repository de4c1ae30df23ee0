"""A status that was taken before a command, and arrives after its reply, must not turn the page back."""

import pytest
from playwright.async_api import expect

from tests.browser.fixtures import click, draw_nothing, visit

# A slow network, on which a status is always on its way. `heard` is the newest one that the page was given.
LATE_SOCKET = """
    const { set } = Object.getOwnPropertyDescriptor(WebSocket.prototype, "onmessage");
    Object.defineProperty(WebSocket.prototype, "onmessage", {
        set(listener) {
            this.listener = listener;
            set.call(this, (event) => setTimeout(() => {
                this.listener?.(event);
                window.heard = JSON.parse(event.data).findLast(({ topic }) => topic === "status") ?? window.heard;
            }, 1500));
        },
    });
"""
WATCH_LABELS = """() => {
    const labels = () => [...document.querySelectorAll("main button")].filter((each) => each.checkVisibility());
    window.seen = new Set();
    const note = () => labels().forEach((button) => seen.add(button.textContent));
    new MutationObserver(note).observe(document.body, { subtree: true, childList: true, attributes: true });
}"""


@pytest.mark.parametrize(
    ("address", "label", "opposite"),
    [
        ("/pipelines/force", "Pause", "Resume"),
        ("/pipelines/force", "Record presses", "Stop recording"),
        ("/recordings", "Start recording", "Stop recording"),
    ],
)
async def test_a_button_keeps_its_new_label(page, demo, address, label, opposite):
    await draw_nothing(page)
    await page.add_init_script(LATE_SOCKET)
    await visit(page, demo.url + address)
    for pressed, shown in (label, opposite), (opposite, label):
        await click(page, pressed)
        await expect(page.get_by_role("button", name=shown)).to_be_visible()
        await page.evaluate(WATCH_LABELS)
        await page.wait_for_function("now_s => window.heard.t_s > now_s", arg=demo.status()["t_s"])
        assert [text for text in await page.evaluate("() => [...seen]") if text.startswith(pressed)] == []
