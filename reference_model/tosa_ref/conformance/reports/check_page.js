// The page of `check`. Its address has any of: view (tests or matrix), the filters, q and open.

const FILTERS = {
  operator: (test) => test.operator,
  type: columnOf,
  cause: (test) => test.cause,
  state: (test) => test.state,
};
const MENUS = ["operator", "type", "cause"]; // the chips of the header choose a state
const byText = (a, b) => (a > b) - (a < b);
const modelsLast = (a, b) => (a === data.model) - (b === data.model); // their faults tend to follow from others
const causeOf = (test) => test.cause ?? test.state;
const culprit = (test) => test.steps?.find((step) => !step.conforms)?.operator.split(" ")[0]; // of a model
const tests = data.tests.toSorted((a, b) =>
  worstFirst(a, b) || modelsLast(a.operator, b.operator) || byText(a.operator, b.operator) || byText(causeOf(a), causeOf(b)));
const wrongTests = tests.filter((test) => !isFine(test));

// Whether a test passes the filters of a view, apart from those `ignored`.
function filterOf(view, ...ignored) {
  const keys = Object.keys(FILTERS).filter((key) => view[key] && !ignored.includes(key));
  return (test) => keys.every((key) => FILTERS[key](test) === view[key]);
}

// The tests that have every word of the query, or whose name is in it, as in a pasted path or command.
function search(query) {
  if (!query?.trim()) return tests;
  const asPath = (text) => `/${text.replace(/[\s"'\\:]+/g, "/")}/`;
  const suite = `/${asPath(data.suite).split("/").findLast(Boolean)}/`;
  const withinSuite = (word) => (asPath(word).includes(suite) && asPath(word).split(suite).pop().slice(0, -1)) || word;
  const hasWords = wordsMatcher(query.replaceAll("\\", "/").split(/\s+/).map(withinSuite).join(" "));
  const path = asPath(query);
  return tests.filter((test) => path.includes(asPath(test.name))
    || hasWords([test.name, test.operator, columnOf(test), test.cause, test.reason]));
}

function draw(view) {
  const found = search(view.q);
  const isNarrowed = Boolean(view.q) || Object.keys(FILTERS).some((key) => view[key]);
  const isAllFine = !isNarrowed && !view.open && !wrongTests.length && tests.length > 1;
  const name = view.view ?? (isAllFine ? "matrix" : "tests");
  const main = document.querySelector("main");
  const wasInMain = main.contains(document.activeElement);
  const scrolled = byId("broken")?.scrollTop;

  drawControls(view, name, found, isNarrowed);
  if (name === "matrix") fill(main, make("section", {}, matrix(found.filter(filterOf(view)))));
  else fill(main, wrongTests.length > 0 && tests.length > 1 && broken(view, found), testList(view, found, isNarrowed));

  byId("broken")?.scrollTo(0, scrolled);
  if (wasInMain) goToTests(); // the link that had the focus is gone
  showOpened(view);
}

function goToTests() {
  const heading = byId("heading");
  heading?.focus({ preventScroll: true });
  const top = heading?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight * 0.6) byId("tests").scrollIntoView();
}

function drawControls(view, name, found, isNarrowed) {
  for (const key of MENUS) {
    const groups = Map.groupBy(found.filter(filterOf(view, key)), FILTERS[key]);
    const values = key === "type" ? columnsOf([...groups.values()].flat()) : [...groups.keys()].sort();
    const option = (value) => make("option", { value }, `${value} (${figure(groups.get(value)?.length ?? 0)})`);
    const offered = [...new Set([...values, view[key]])].filter(Boolean);
    fill(byId(key), make("option", { value: "" }, `Any ${key}`), offered.map(option)).value = view[key] ?? "";
  }
  byId("clear").hidden = !isNarrowed;
  byId("clear").href = address({ view: view.view });
  for (const tab of ["tests", "matrix"]) {
    byId(`to-${tab}`).href = changed({ view: tab });
    byId(`to-${tab}`).setAttribute("aria-current", tab === name);
  }
}

// Each of the two lists ignores its own filter, so that the reader can go down it.
function broken(view, found) {
  const wrong = found.filter((test) => !isFine(test));
  const link = (filters, ...text) => {
    const keys = Object.keys(filters);
    const isChosen = keys.every((key) => view[key] === filters[key]);
    const href = changed(isChosen ? Object.fromEntries(keys.map((key) => [key, ""])) : filters);
    return make("a", { href, "aria-current": isChosen }, text);
  };
  const causes = (members, filters) => make("ul", {}, [...Map.groupBy(members, causeOf)]
    .sort(([, a], [, b]) => worstFirst(a[0], b[0]) || b.length - a.length)
    .map(([cause, alike]) => make("li", {}, link({ ...filters, cause },
      sign(alike[0]), make("span", {}, cause, filters && hint(" ", where(alike))), make("b", {}, figure(alike.length))))));
  const byCause = wrong.filter(filterOf(view, "cause"));
  const operators = Map.groupBy(wrong.filter(filterOf(view, "operator")), FILTERS.operator);
  return make("section", { id: "broken", tabindex: -1 },
    make("button", { class: "skip", onclick: goToTests }, "Skip to the tests"),
    make("h2", {}, "Causes"),
    byCause.length ? causes(byCause) : make("p", { class: "hint" }, "Nothing that matches went wrong."),
    make("h2", {}, "Broken operators ", hint(figure(operators.size - operators.has(data.model)))),
    [...operators].map(([operator, members]) => [make("h3", {}, link({ operator }, operator)), causes(members, { operator })]));
}

// The types of some tests or, for models, the operators that go wrong first.
function where(alike) {
  const few = (names, plural) => (names.length > 4 ? `${names.length} ${plural}` : names.join(", "));
  const culprits = [...new Set(alike.map(culprit))].filter(Boolean).sort();
  return culprits.length ? `first in ${few(culprits, "operators")}` : few(columnsOf(alike), "types");
}

function testList(view, found, isNarrowed) {
  const showsWrong = !isNarrowed && wrongTests.length > 0;
  const isKept = filterOf(view);
  const kept = showsWrong ? wrongTests : found.filter(isKept);
  const others = view.q ? found.filter((test) => !isKept(test)) : []; // a search misses nothing
  const subject = Object.keys(FILTERS).map((key) => view[key]).filter(Boolean).join(" · ");
  const parts = {
    heading: (test) => `${test.operator}: ${causeOf(test)}`,
    row: (test) => [make("code", {}, test.name), hint(test.state)],
    body: details,
  };
  return make("section", { id: "tests" },
    make("h2", { id: "heading", tabindex: -1 },
      subject || (showsWrong ? "What went wrong" : "Tests"), " ", hint(figure(kept.length))),
    !kept.length && make("p", { class: "hint" }, isNarrowed ? "No test matches." : "No test ran."),
    listFor(view, kept, tests, parts),
    others.length > 0 && [make("h2", {}, "Found outside the filters ", hint(figure(others.length))), pagedList(others, parts)]);
}

function details(test) {
  const margin = test.share ? `; its largest error is ${percent(test.share)} of what is allowed` : "";
  const passed = test.negative ? "The illegal graph was rejected." : `It conforms${margin}.`;
  const reason = test.reason ?? (test.state === "passed" ? passed : causeOf(test));
  const isTold = test.outputs && !test.steps && !reason.startsWith("(listed as"); // by the outputs below
  const sentence = ({ name, problem, failures, elements, rule }) =>
    [make("code", {}, name), `: ${problem || `${figure(failures)} of ${figure(elements)} elements break the rule: ${rule}`}`];
  return [
    !isTold && make("p", {}, reason.split("\n")[0]),
    test.steps && alongTheModel(test.steps),
    outputs(test.outputs ?? [], sentence),
    printed(test.log),
    test.repeat && command(test.repeat),
  ];
}

function command(text) {
  const line = make("pre", { class: "command", tabindex: 0 }, text);
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(line);
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch { // a page that came by plain HTTP has no clipboard
      target.textContent = "Selected: press Ctrl-C";
    }
  };
  return [make("h4", {}, "To repeat it ", make("button", { onclick, "aria-live": "polite" }, "Copy")), line];
}

const menu = (key) => make("select", {
  id: key, "aria-label": key, onchange: ({ target }) => location.assign(changed({ [key]: target.value })),
});
document.querySelector("header").after(
  make("nav", { id: "controls" }, searchBox("Search: words, a path, conv*int8"), MENUS.map(menu),
    make("a", { id: "clear" }, "Clear"),
    make("span", { class: "tabs" }, make("a", { id: "to-tests" }, "Tests"), make("a", { id: "to-matrix" }, "Matrix"))),
  make("main", {}),
);
followAddress(draw);
