// Exchanges a token for a cookie that scripts cannot read.
import { request, url } from "../api.js";
import { capitalised } from "../format.js";

const form = document.getElementById("signin");

/** Goes only to a page of this cell, whatever `next` says. */
function redirect() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  location.replace((/^(\/[\w-]+)+(\?.*)?$/.test(next) && next !== location.pathname ? next : "/") + location.hash);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = encodeURIComponent(form.elements.token.value.trim()); // a header cannot hold every character
  try {
    await request(url("session"), { method: "POST", headers: { authorization: `Bearer ${token}` } });
    redirect();
  } catch (error) {
    form.querySelector(".notice").textContent = capitalised(error.message);
  }
});

// A link from another site comes without the cookie, though the browser may well have it.
if ((await fetch(url("session"))).ok) redirect();
