"""A status that was taken before a command, and arrives after its reply, must not turn the page back."""

import pytest
from playwright.async_api import expect

from cellsense.simulator.emg.signal import Wearer
from tests.browser.fixtures import click, draw_nothing, visit
from tests.emg.rig import armband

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


async def returns(page, cell, label):
    """Whether a button shows again while the statuses that are on their way arrive."""
    await page.evaluate(WATCH_LABELS)
    await page.wait_for_function("now_s => window.heard.t_s > now_s", arg=cell.status()["t_s"])
    return any(text.startswith(label) for text in await page.evaluate("() => [...seen]"))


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
        assert not await returns(page, demo, pressed)


async def test_a_declined_check_is_not_offered_again(page, start_cell, tmp_path):
    with armband(tmp_path, Wearer(0)) as (band, toml):
        cell = start_cell(toml)
        cell.wait_for_result("emg")
        band.unplug()
        cell.wait_for_result("emg", "stale")
        band.plug()
        await page.add_init_script(LATE_SOCKET)
        await visit(page, f"{cell.url}/pipelines/emg#wearer")
        await click(page, "Not now")
        await expect(page.locator("#emg-offer")).to_be_hidden()
        assert not await returns(page, cell, "Not now")
