// Trades a token for a cookie that scripts cannot read.
import { request, url } from "../api.js";
import { capitalised } from "../format.js";

const form = document.getElementById("signin");

/** Only ever to a page of this cell, whatever the link that led here says. */
function goOn() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  location.replace((/^(\/[\w-]+)+$/.test(next) && next !== location.pathname ? next : "/") + location.hash);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = encodeURIComponent(form.elements.token.value.trim()); // a header cannot hold every character
  try {
    await request(url("session"), { method: "POST", headers: { authorization: `Bearer ${token}` } });
    goOn();
  } catch (error) {
    form.querySelector(".notice").textContent = capitalised(error.message);
  }
});

// A link from another site comes without the cookie, though the browser may well have it.
if ((await fetch(url("session"))).ok) goOn();
