// What the pages of `check` and `diff` share: moving between views, the search, and a list that opens.
// An item has a `name` and a `state`. The view's `open` names the item that was opened last.

const PAGE_SIZE = 200;
const STATES = Object.keys(data.looks); // worst first
const look = (item) => data.looks[item.state];
const isFine = (item) => look(item).is_fine;
const worstFirst = (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state);
const figure = (count) => count.toLocaleString("en");
const hint = (...text) => make("span", { class: "hint" }, text);
const sign = (item) => make("span", { class: `sign ${look(item).tone}`, title: item.state }, look(item).sign);

// The address of this view with some changes, and no item open.
const changed = (changes) => address({ ...currentView(), open: "", ...changes });

// Call `draw` now, and whenever the address changes.
function followAddress(draw) {
  let typing; // a search is drawn when the keys pause, and is one step of the history
  const redraw = () => {
    const view = currentView();
    if (!typing && byId("search").value !== (view.q ?? "")) byId("search").value = view.q ?? "";
    for (const chip of document.querySelectorAll("[data-state]")) {
      const isChosen = chip.dataset.state === view.state;
      chip.setAttribute("aria-current", isChosen);
      chip.href = changed({ state: isChosen ? "" : chip.dataset.state });
    }
    draw(view);
  };
  byId("search").oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = undefined;
      const step = currentView().q && target.value ? "replace" : "assign";
      location[step](changed({ q: target.value }));
    }, 120);
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").select();
  });
  addEventListener("hashchange", redraw);
  redraw();
}

const searchBox = (placeholder) =>
  make("input", { id: "search", type: "search", placeholder, "aria-label": "Search", "aria-keyshortcuts": "/" });

// Whether every word is in one of some texts. In a word, * is any text and ? is any character.
function wordsMatcher(query) {
  const piece = (text) => new RegExp(text.replace(/[$()+.[\\\]^{|}]/g, "\\$&").replaceAll("?", "."), "gis");
  const words = query.split(/\s+/).map((word) => word.split("*").map(piece));
  // Piece by piece, as one expression with many wildcards could take for ever.
  const holds = (text, pieces, from = 0) => pieces.every((each) => {
    each.lastIndex = from;
    const found = each.test(text);
    from = each.lastIndex;
    return found;
  });
  return (texts) => words.every((pieces) => texts.some((text) => text && holds(text, pieces)));
}

// `items` under their headings, a page at a time. `row` gives an item's line, and `body` what it opens to.
function pagedList(items, { heading, row, body, opened }) {
  const list = make("div", {});
  const more = make("button", { class: "more" });
  let shown = 0;
  const extend = (count) => {
    const added = items.slice(shown, shown + count).map((item, i) => {
      const previous = items[shown + i - 1];
      const isFirst = heading && (!previous || heading(previous) !== heading(item));
      if (isFirst) list.append(make("h3", {}, heading(item)));
      return list.appendChild(entry(item, row(item), body, item === opened));
    });
    shown += added.length;
    more.textContent = `Show more of the other ${figure(items.length - shown)}`;
    more.hidden = shown === items.length;
    return added;
  };
  more.onclick = () => extend(5 * PAGE_SIZE)[0].firstChild.focus();
  extend(PAGE_SIZE);
  return [list, more];
}

function entry(item, line, body, isOpen) {
  const node = make("details", {});
  const draw = () => node.children.length === 1 && node.append(make("div", {}, body(item)));
  const onclick = () => { // before it toggles. pushState changes the address and redraws nothing
    draw();
    if (!node.open) history.pushState(null, "", changed({ open: item.name }));
    else if (isNamed(item, currentView().open)) history.pushState(null, "", changed({}));
  };
  fill(node, make("summary", { onclick }, sign(item), line));
  if (isOpen) draw();
  node.open = isOpen;
  return node;
}

const isNamed = (item, name) => item.name.toWellFormed() === name; // an address holds only Unicode

// The list of a view. The item that its address names is open, and is put first if it would be out of sight.
function listFor(view, items, everything, parts) {
  if (!view.open) {
    const isWorthOpening = items.length === 1 || (items.length > 0 && !isFine(items[0]));
    return pagedList(items, { ...parts, opened: isWorthOpening && items[0] });
  }
  const opened = everything.find((item) => isNamed(item, view.open));
  if (!opened) return [make("p", {}, `This report has nothing called ${view.open}.`), pagedList(items, parts)];
  const isInSight = items.slice(0, PAGE_SIZE).includes(opened);
  return pagedList(isInSight ? items : [opened, ...items.filter((item) => item !== opened)], { ...parts, opened });
}

function showOpened(view) {
  const summary = view.open && document.querySelector("details[open] > summary");
  if (!summary) return;
  summary.focus({ preventScroll: true });
  summary.parentNode.scrollIntoView({ block: "nearest" });
}
