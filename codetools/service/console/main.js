// Signs in, and switches between the views.

import { agentView } from "./agent.js";
import { api, caller, forgetKept, kept, token } from "./api.js";
import { attempt, fill, h, ignoreRepeats } from "./dom.js";
import { runsView } from "./runs.js";
import { scriptView } from "./script.js";
import { toolsView } from "./tools.js";

const find = (selector) => document.querySelector(selector);
const signIn = find("#sign-in");
const signedIn = kept("caller");
let views;

async function start() {
  const [who, tools] = await Promise.all([api("GET", "caller"), api("GET", "tools")]).catch((error) => {
    showSignIn(true);
    throw error.kind === "token" ? new Error("The service refused that token.") : error;
  });
  // Whoever signs in again finds their work as they left it, and anyone else finds none of it.
  const identity = JSON.stringify([who.role, who.owner]), given = token.get();
  if (![null, identity].includes(signedIn.get())) return forgetKept(), token.set(given), location.reload();
  signedIn.set(identity);
  Object.assign(caller, who);
  views ??= { tools: toolsView(tools), script: scriptView(tools), runs: runsView(find("#waiting")), agent: agentView(tools) };
  fill(find("#views"), Object.values(views));
  fill(find("#caller"), who.owner ?? who.role);
  showSignIn(false);
  navigate();
  if (views.runs.hidden) views.runs.refresh();
}

function showSignIn(shown) {
  signIn.hidden = !shown;
  for (const each of ["nav", "#views", "#caller", "#sign-out"]) find(each).hidden = shown;
  if (shown) return find("#token").focus();
  find("#token").value = "";
  find("#token").blur(); // a hidden field would take the keys until the next frame
}

const tryToken = () => attempt(find("#sign-in button"), find("#sign-in-problem"), start);

/** A token in the fragment never reaches a server's log. It is taken out of the address at once. */
function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  token.set(decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", location.pathname);
  return true;
}

function navigate() {
  if (takeToken()) return location.reload();
  if (!views) return;
  const [wanted, subject] = location.hash.slice(1).split("/"), name = Object.hasOwn(views, wanted) ? wanted : "tools";
  for (const [each, view] of Object.entries(views)) {
    view.hidden = each !== name;
    find(`nav [href="#${each}"]`).ariaCurrent = each === name ? "page" : null;
  }
  views[name].open?.(subject);
  for (const each of views[name].querySelectorAll(".outcome")) each.redraw();
}

ignoreRepeats();
addEventListener("sign-in", ({ detail }) => signIn.hidden && (fill(find("#sign-in-problem"), h("p", { role: "status" }, detail)), showSignIn(true)));
addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  const box = find(".view:not([hidden]) [type=search]");
  if (event.key !== "/" || !box || event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  event.preventDefault();
  box.select();
  box.focus();
});
signIn.onsubmit = (event) => (event.preventDefault(), token.set(find("#token").value.trim()), tryToken());
find("#sign-out").onclick = () => (forgetKept(), location.replace(location.pathname));

takeToken();
if (token.get()) tryToken();
else showSignIn(true);
