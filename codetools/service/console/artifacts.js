// A run's images and files. A file is only ever offered as a download, so a script's HTML or SVG never becomes a page.

import { h } from "./dom.js";
import { parse } from "./json.js";

const PICTURES = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/** Gives a run's value without the Base64 of its artifacts. */
export function withoutBytes(value, list) {
  const contents = new Set(list.map((each) => each.data));
  return list.length ? parse(JSON.stringify(value, (key, each) => (key === "data" && contents.has(each) ? "…" : each))) : value;
}

export function artifacts(list) {
  const draw = ({ name, mime_type, data }) => {
    const link = h("a", { href: `data:application/octet-stream;base64,${data}`, download: name }, name);
    const picture = PICTURES.includes(mime_type) && h("img", { src: `data:${mime_type};base64,${data}`, alt: name });
    return h("figure", picture, h("figcaption.spread", link, h("span.hint", mime_type)));
  };
  return h("div.artifacts", list.map(draw));
}
