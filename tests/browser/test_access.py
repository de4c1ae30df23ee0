import shlex

from playwright.async_api import expect

from cellsense.app.tokens import Tokens
from tests.browser.fixtures import visit
from tests.harness import cellsense

MARKUP = "<img src=x onerror=alert(1)> & co"


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Sign in").click()


async def test_a_viewer_watches_and_an_operator_is_logged_by_name(page, start_cell, add_finger):
    cell = start_cell(f'name = "{MARKUP}"\n[http]\nrequire_token = true\n{add_finger("force")[1]}')
    tokens = Tokens(cell.state)

    await page.goto(f"{cell.url}/pipelines/force?from=a%20link#train")
    await expect(page.locator("#cell-name")).to_have_text(MARKUP)
    _, *suggested = shlex.split(await page.locator(".hint code").inner_text())
    assert any(token.secret in cellsense(*suggested).stdout for token in tokens.all().values())
    await sign_in(page, "wröng ☃")
    await expect(page.get_by_role("alert")).to_have_text("That is not one of this cell's tokens")
    await sign_in(page, tokens.issue("visitor", "viewer").secret)
    await expect(page).to_have_url(f"{cell.url}/pipelines/force?from=a%20link#train")
    await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")
    await expect(page.locator("#caller")).to_have_text("visitor (view only)")
    for label in ("Pause", "Tare", "Start recording", "Start training"):
        await expect(page.get_by_role("button", name=label).first).to_be_disabled()
    assert await page.evaluate("document.cookie") == ""

    tokens.revoke("visitor")
    await expect(page.get_by_label("Token")).to_be_visible()

    secret = tokens.issue("anna", "operator").secret
    for elsewhere in ("//127.0.0.1:1/", "/%5C127.0.0.1:1", "javascript:alert(1)"):
        await page.goto(f"{cell.url}/signin?next={elsewhere}")
        if elsewhere.startswith("//"):  # after which the page finds the cookie
            await sign_in(page, f" {secret} ")
        await expect(page).to_have_url(f"{cell.url}/")
    await page.get_by_role("button", name="Pause").click()
    await visit(page, f"{cell.url}/changes")
    await expect(page.get_by_role("row").nth(1)).to_contain_text("annaPaused force")

    for _ in range(50):
        await page.request.post(f"{cell.url}/api/v1/pipelines/force/start")
    await expect(page.get_by_text("Resumed force")).to_have_count(50)
    await page.get_by_role("button", name="Older").click()
    await expect(page.locator("tbody tr")).to_contain_text(["Paused force"])

    missing = await page.goto(f"{cell.url}/pipelines/nothing")
    assert missing.status == 404
    assert "frame-ancestors 'none'" in missing.headers["content-security-policy"]
    assert (await page.goto(f"{cell.url}/nope")).status == 404
    await expect(page.locator("main")).to_contain_text("This cell has no such page")
    assert "error" in await (await page.request.get(f"{cell.url}/nope")).json()

    other_tab = await visit(await page.context.new_page(), cell.url)
    await page.get_by_role("button", name="Sign out").click()
    for tab in (page, other_tab):
        await expect(tab.get_by_label("Token")).to_be_visible()
    assert (await page.request.get(f"{cell.url}/api/v1/status")).status == 401
    assert secret not in cell.log
