"use strict";
// What every page's script can use. Data enters a page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const SVG_TAGS = new Set(["svg", "rect", "line", "text", "title"]);

// Children may be in arrays. False and undefined ones are left out, for `condition && child`.
function make(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// A view is a record of strings. It lives in the address, so it can be shared, reloaded and left.
const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
