from tests.browser.fixtures import visit

# A picture of 200 x 100 pixels in a box of 400 x 400, on a browser that is too busy to paint it.
UNPAINTED_PICTURE = """async () => {
    const { picture } = await import("/static/js/picture.js");
    window.requestAnimationFrame = () => {};
    const box = document.body.appendChild(document.createElement("div"));
    Object.assign(box.style, { position: "fixed", inset: 0, width: "400px", height: "400px", zIndex: 99 });
    const view = picture(box);
    const blank = Object.assign(document.createElement("canvas"), { width: 200, height: 100 });
    window.fetch = async () => new Response(await new Promise((resolve) => blank.toBlob(resolve)));
    await view.load("/blank.png");
    window.clicked = [];
    view.onClick((pixel) => clicked.push(pixel));
}"""


async def test_a_click_finds_its_pixel_before_the_next_paint(page, start_cell):
    await visit(page, f"{start_cell('').url}/changes")
    await page.evaluate(UNPAINTED_PICTURE)
    for place in (101, 151), (101, 50):  # the second is above the picture
        await page.mouse.click(*place)
    assert await page.evaluate("() => clicked") == [[50, 25]]
