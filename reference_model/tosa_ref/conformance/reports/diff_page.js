// The page of `diff`. Its address has any of: state, q and open.

const entries = data.entries.toSorted((a, b) => (isFine(a) && isFine(b) ? 0 : worstFirst(a, b)));

function draw(view) {
  const hasWords = wordsMatcher(view.q ?? "");
  const found = entries.filter((entry) => hasWords([entry.name, ...entry.sites]));
  const kept = found.filter((entry) => !view.state || entry.state === view.state);
  const parts = {
    heading: (entry) => (isFine(entry) ? "Passed, in the model's order" : `Ruling: ${entry.state}`),
    row: (entry) => [make("code", {}, entry.name, entry.tensors && ` → ${entry.tensors}`), hint(entry.state)],
    body: details,
  };
  fill(byId("list"),
    kept.length < found.length && make("p", {},
      make("a", { href: changed({ state: "" }) }, `Show the ${figure(found.length - kept.length)} with other rulings`)),
    !found.length && make("p", { class: "hint" }, "No operator matches."),
    listFor(view, kept, entries, parts));
  showOpened(view);
}

const details = (entry) => [
  entry.sites.length > 0 && make("pre", { tabindex: 0 }, entry.sites.join("\n")),
  outputs(entry.outputs, (judged) => judged.summary),
  entry.reply && make("p", {}, `The backend: ${entry.reply}`),
  entry.note && make("p", {}, entry.note),
  printed(entry.log),
];

const openStep = (step) => location.assign(address({ open: step.operator }));
document.querySelector("header").after(make("div", {},
  data.steps.length > 0 && make("section", { id: "chart" }, alongTheModel(data.steps, openStep)),
  make("nav", { id: "controls" }, searchBox("Search: an operator or a tensor")),
  make("section", { id: "list" }),
));
followAddress(draw);
