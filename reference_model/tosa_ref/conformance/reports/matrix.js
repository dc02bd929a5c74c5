// The table of operators by type. It is one stop of the Tab key, and the arrow keys move within it.

// An illegal graph may have a type that its operator lacks, so its test says nothing of that type.
const ILLEGAL = "illegal graphs";
const columnOf = (test) => (test.negative ? ILLEGAL : test.type);

function columnsOf(tests) {
  const used = new Set(tests.map(columnOf));
  const types = [...new Set([...data.types, ...used])].filter((type) => type !== ILLEGAL);
  return [...types, ILLEGAL].filter((column) => used.has(column));
}

function matrix(tests) {
  const columns = columnsOf(tests);
  const rows = Map.groupBy(tests, (test) => test.operator);
  const row = (operator) => {
    const cells = Map.groupBy(rows.get(operator), columnOf);
    return make("tr", {},
      make("th", { scope: "row" }, matrixLink({ operator }, { title: operator }, operator)),
      columns.map((type) => make("td", {}, cells.has(type) && cell(operator, type, cells.get(type)))));
  };
  const table = make("table", { id: "matrix", onkeydown: moveInMatrix },
    make("thead", {}, make("tr", {}, make("td", {}),
      columns.map((type) => make("th", { scope: "col" }, matrixLink({ type }, {}, type.replaceAll("_", "_\u200b")))))),
    make("tbody", {}, [...rows.keys()].sort().map(row)));
  table.querySelector("tbody a")?.setAttribute("tabindex", 0);
  return [
    make("h2", {}, "Operators by type"),
    make("p", { class: "hint" }, "A cell has the sign of its worst test, and how many of those that ran ",
      "went wrong. Choose one to see its tests. The arrow keys move between cells."),
    make("div", { id: "matrix-frame", tabindex: -1 }, table),
  ];
}

const matrixLink = (filters, attributes, text) =>
  make("a", { ...attributes, href: changed({ view: "tests", ...filters }), tabindex: -1 }, text);

function cell(operator, type, tests) {
  const sorted = tests.toSorted(worstFirst);
  const counts = [...Map.groupBy(sorted, (test) => test.state)].map(([state, { length }]) => `${length} ${state}`);
  const title = `${operator} ${type}: ${counts.join(", ")}`;
  const wrong = tests.filter((test) => !isFine(test)).length;
  const ran = tests.filter((test) => test.state !== "skipped").length;
  const { sign, tone } = look(sorted[0]);
  const attributes = { class: wrong ? `${tone} wrong` : tone, title, "aria-label": title };
  return matrixLink({ operator, type }, attributes, `${sign} ${wrong ? `${wrong}/${ran}` : ran || tests.length}`);
}

function moveInMatrix(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey) return; // those go back and forward
  event.preventDefault();
  const table = event.currentTarget;
  const next = (from) => table.rows[from.parentNode.rowIndex + step[0]]?.cells[from.cellIndex + step[1]];
  let place = next(event.target.parentNode);
  while (place && !place.firstChild) place = next(place);
  if (!place) return;
  table.querySelector("[tabindex='0']").tabIndex = -1;
  place.firstChild.tabIndex = 0;
  place.firstChild.focus();
  place.scrollIntoView({ block: "nearest", inline: "nearest" });
}
