import asyncio
import json

import numpy as np
import pytest
from playwright.async_api import expect

from cellsense.drivers.recording.reader import read_messages
from cellsense.inference.emg.adaptation import DEFAULT_EXTENSION
from cellsense.inference.emg.files import read_holds, read_prompt
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.simulator.emg.cues import follow_cues
from cellsense.simulator.emg.signal import Wearer
from tests.browser.fixtures import visit
from tests.emg.rig import armband, backwards, rounds, write_cues
from tests.harness import PATIENCE_S, cellsense, receive, wait_for

NAME = "<b>Ada & 'co'"


@pytest.fixture
def wearer():
    return Wearer(0)


def test_intent_streams_at_100_hz_and_completions_only_while_they_are_wanted(start_cell, tmp_path, wearer):
    wearer.cue = "close"
    with armband(tmp_path, wearer) as (_, toml):
        cell = start_cell(toml)
        wait_for(lambda: cell.result("emg")["intent"] == "close")
        with cell.stream("emg") as results:
            assert np.median(np.diff([result["t_s"] for result in receive(results, 200)])) == pytest.approx(
                0.01, rel=0.2
            )
        assert cell.status()["pipelines"]["emg.generated"]["results"] == 0

        with cell.stream("emg", "emg.generated") as both:
            rows = {}
            while True:
                message = json.loads(both.recv(PATIENCE_S))
                if message.get("envelope"):
                    rows[message["t_s"]] = message["envelope"]
                elif message.get("samples") and message["t_s"] in rows:
                    break
        assert (message["intent"], np.shape(message["samples"])) == ("close", (256, 8))
        assert message["samples"][149] == rows[message["t_s"]]


async def test_a_recording_of_cues_replays_alike_and_fits_a_profile(start_cell, tmp_path, wearer):
    with armband(tmp_path, wearer) as (band, toml):
        cell = start_cell(toml)
        following = asyncio.create_task(follow_cues(wearer, cell.url, None))
        cell.wait_for_result("emg")
        cell.call("recordings/start", topics=["emg"], name="cues")
        made = await asyncio.to_thread(
            wait_for, lambda: (reply := cell.post("pipelines/emg/generate")).is_success and reply.json()
        )
        cell.call("pipelines/emg/cue", wearer="Ada", rounds=2, hold_s=1.7, extend="noise")
        assert cell.post("pipelines/emg/check").status_code == 409
        assert "following cues" in cell.wait_for_result("emg", "calibrating")["detail"]
        ended = await asyncio.to_thread(
            wait_for, lambda: (now := cell.call("pipelines/emg/cues"))["phase"] in ("done", "failed") and now
        )
        cell.call("recordings/stop")
        following.cancel()
        assert ended["fitted"]["checked"]["accuracy"] > 0.9

        cell.call("models/activate", pipeline="emg", name="Ada")
        cell.kill()
        cell.start()
        cell.wait_for_result("emg")
        wait_for(
            lambda: (
                cell.status()["pipelines"]["emg"]["workflow"]
                == {
                    "wearer": "Ada",
                    "intents": {"relax": 1, "open": 2, "close": 3},
                    "check_offered": True,
                    "cues": "idle",
                }
            )
        )

        cell.call("pipelines/emg/check")
        band.unplug()
        assert "no samples" in wait_for(lambda: cell.call("pipelines/emg/cues")["error"])
        assert "no live signal" in cell.post("pipelines/emg/generate").json()["error"]
        given = cell.call(
            "pipelines/emg/generate", prompt=made["samples"][:150], intent=made["intent"], seed=made["seed"]
        )
        assert given["samples"] == made["samples"]

    recording = cell.state / "recordings" / "cues"
    replayed = cellsense("infer", "emg", recording, "--name", "emg.generated").lines
    assert [line["samples"] for line in replayed] == [made["samples"]]
    live = {message["t_s"]: message["probabilities"] for _, message in read_messages(recording, "emg")}
    again = {line["t_s"]: line["probabilities"] for line in cellsense("infer", "emg", recording).lines}
    assert len(again) > 1000
    assert again.items() <= live.items()
    assert (
        cellsense("adapt", recording, "--out", tmp_path / "again", "--extend", "none").lines[0]["checked"]["accuracy"]
        > 0.9
    )


async def test_an_operator_fits_switches_and_checks_a_wearer(page, start_cell, tmp_path, wearer):
    with armband(tmp_path, wearer) as (band, toml):
        cell = start_cell(toml)
        await visit(page, f"{cell.url}/pipelines/emg#wearer")
        await expect(page.locator("#emg-live")).to_have_text("Live: the model for any wearer")
        await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")
        await page.get_by_label("Name", exact=True).first.fill(NAME)
        await page.get_by_label("Gestures besides relax").fill("Pinch, close,point ")
        await page.get_by_role("button", name="Start the cues").click()
        await expect(page.locator("#emg-step")).to_have_text("Cue 1 of 12")
        await page.locator("#emg-cancel").click()

        own = rounds(2, intents=["relax", "close", "Pinch"])
        await page.get_by_text("Use a file instead of cues").click()
        await page.locator("#emg-new [name=file]").set_input_files(write_cues(tmp_path / "ada.csv", own))
        await expect(page.locator("#emg-new [name=extend]")).to_have_value(DEFAULT_EXTENSION)
        await page.get_by_role("button", name="Fit the file").click()
        await expect(page.locator("#emg-outcome .notice.good")).to_contain_text(f"Saved as {NAME}.")
        await expect(page.locator(".emg-matrix tbody tr").nth(1).locator("td").nth(2)).to_have_text("100%")
        await page.get_by_role("button", name="Put it live").click()
        await expect(page.locator("#emg-live")).to_have_text(f"Live: {NAME}'s profile")

        await expect(page.locator("#emg-codes")).to_contain_text("1 relax, 3 close, 4 Pinch")
        wearer.cue = "Pinch"
        await expect(page.locator(".panel")).to_contain_text("Pinch")
        wait_for(lambda: cell.http.get("/api/v1/results/emg?format=text").text.split(",")[3::2] == ["4", "0.0000"])
        wait_for(lambda: cell.post("pipelines/emg/generate").json().get("code") == 4)
        wearer.cue = None
        following = asyncio.create_task(follow_cues(wearer, cell.url, None))  # any sooner would undo that

        band.unplug()
        await expect(page.locator(".panel")).to_have_attribute("data-state", "stale")
        band.plug()
        await expect(page.locator("#emg-offer")).to_be_visible()
        await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")
        await page.get_by_role("button", name="Refit with one grip").click()
        await expect(page.locator("#emg-outcome")).to_contain_text("The profile has followed the band")
        await expect(page.locator("#emg-offer")).to_be_hidden()
        await page.get_by_role("button", name="Quick check").click()
        await expect(page.locator("#emg-word")).to_have_text("Pinch")
        await expect(page.locator("#emg-outcome")).to_contain_text("The live model fits")
        following.cancel()

        await page.get_by_role("button", name="Forget").click()
        await expect(page.locator("dialog")).to_contain_text("It is live, so armband")
        await page.locator("dialog").get_by_role("button", name="Forget").click()
        await expect(page.locator("#emg-profiles tbody tr")).to_have_count(1)
        assert not list(cell.state.glob("pipelines/emg/*.csv"))

        muddled = write_cues(tmp_path / "muddled.csv", rounds(1) + backwards(rounds(1)))
        await page.get_by_label("Name", exact=True).first.fill("Bo")
        await page.locator("#emg-new [name=file]").set_input_files(muddled)
        await page.get_by_role("button", name="Fit the file").click()
        await expect(page.locator("#emg-outcome .primary")).to_have_text("Try again")


async def downloaded(page, button):
    async with page.expect_download() as download:
        await page.get_by_role("button", name=button, exact=True).click()
    return await (await download.value).path()


async def test_generated_signal_and_cues_leave_the_page_and_go_with_their_profile(page, start_cell, tmp_path, wearer):
    with armband(tmp_path, wearer) as (_, toml):
        cell = start_cell(toml)
        await visit(page, f"{cell.url}/pipelines/emg#wearer")
        cell.call("pipelines/emg/adapt", wearer=NAME, upload=cell.upload(write_cues(tmp_path / "ada.csv", rounds(1))))
        cues = await downloaded(page, "Download cues")  # the page has followed a change made elsewhere
        assert [hold.intent for hold in read_holds(cues)] == list(USUAL_INTENTS)

        await page.get_by_role("tab", name="Generate").click()
        wait_for(lambda: cell.post("pipelines/emg/generate").is_success)
        await page.get_by_label("Completions", exact=True).fill("2")
        await page.get_by_role("button", name="Generate").click()
        await page.get_by_label("Keep this prompt").check()
        prompt = await downloaded(page, "Download the prompt")
        await page.locator("#emg-generate").get_by_label("Seed").fill("5")
        await page.get_by_role("button", name="Generate").click()
        await expect(page.locator("#emg-made")).to_contain_text("with seed 5")
        made = read_holds(await downloaded(page, "Download the completions"))
        assert [hold.signal.counts[:150].tolist() for hold in made] == [read_prompt(prompt).tolist()] * 2
        await page.locator("#emg-prompt-file").set_input_files(prompt)
        await expect(page.locator("#emg-made")).to_contain_text("Choose its intent")

        await page.get_by_label("Of each intent").fill("9")
        await page.get_by_role("button", name="Make the data set").click()
        await expect(page.locator("#emg-count")).to_contain_text("of 27 completions")
        data_set = await downloaded(page, "Download")
        cellsense("generate", cues, "--cued", "--count", 9, "--out", tmp_path / "set.csv")
        assert data_set.read_text() == (tmp_path / "set.csv").read_text()

        cell.call("models/remove", pipeline="emg", name=NAME)
        await expect(page.locator("#emg-no-cues")).to_be_visible()
        assert not list(cell.state.glob("pipelines/emg/**/*.csv"))


def test_a_start_removes_what_a_kill_left_of_cues_and_data_sets(start_cell, tmp_path):
    folder = tmp_path / "state/pipelines/emg"
    for name in "Ada.csv", ".draft1a2b", "generated/Ada.csv", "generated/.draft3c4d/Ada.csv":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    start_cell("devices.band = { driver = 'push', samples = 'emg' }\npipelines.emg.device = 'band'")
    assert {str(path.relative_to(folder)) for path in folder.rglob("*")} == {
        "Ada.csv",
        "generated",
        "generated/Ada.csv",
    }
