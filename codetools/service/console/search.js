// The search box over the tools. It ranks as discover_tools does, and adds names that merely contain the text.

import { api } from "./api.js";
import { fill, h, problem, tag } from "./dom.js";

export const MOST_SHOWN = 300;

export function searchBox(tools, onfound) {
  const byName = new Map(tools.map((tool) => [tool.name, tool])), fault = h("div");
  const input = h("input", { type: "search", placeholder: "Search tools", "aria-label": "Search tools", "aria-keyshortcuts": "/" });
  let pause;
  const search = async () => {
    const query = input.value.trim();
    try {
      const ranked = query ? await api("GET", `tools/search?${new URLSearchParams({ query })}`) : [];
      if (query !== input.value.trim()) return;
      const containing = tools.filter((tool) => tool.name.toLowerCase().includes(query.toLowerCase()));
      fill(fault);
      onfound([...new Set([...ranked.map((match) => byName.get(match.name)), ...containing])].filter(Boolean));
    } catch (error) {
      fill(fault, problem(error));
    }
  };
  input.oninput = () => (clearTimeout(pause), (pause = setTimeout(search, 100)));
  input.onkeydown = (event) => void (event.key === "Enter" && event.preventDefault());
  return h("div.search", input, h("kbd", { "aria-hidden": "true" }, "/"), fault);
}

export function countOf(found, all) {
  if (!found.length) return all.length ? "No tool matches." : "No tools.";
  const shown = Math.min(found.length, MOST_SHOWN);
  return `${shown === all.length ? shown : `${shown} of ${all.length}`} tool${all.length === 1 ? "" : "s"}`;
}

export const traits = (tool) => [tool.needs_approval && tag("needs approval", "wait"), tool.read_only && tag("read-only")];
