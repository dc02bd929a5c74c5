// Drawing a judged output: its worst elements, where its errors lie, and a model's error by operator.

const percent = (share) => (Number.isFinite(share) ? `${+(100 * share).toPrecision(3)}%` : "∞");

// The first output, and the others on request. `sentence` gives the words that introduce each.
function outputs([first, ...others], sentence) {
  const draw = (judged) => output(judged, sentence(judged));
  const onclick = ({ target }) => fill(target.parentNode, others.map(draw)).focus({ preventScroll: true });
  const label = `Show ${others.length} more output${others.length > 1 ? "s" : ""}`;
  return [first && draw(first), others.length > 0 && make("div", { tabindex: -1 }, make("button", { onclick }, label))];
}

function output(judged, sentence) {
  const titles = ["worst at", "result", "reference", "error", "allowed"];
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  return [
    make("p", {}, sentence),
    make("div", { class: "pictures" },
      judged.worst.length > 0 && make("div", { class: "scrolls" },
        make("table", { class: "numbers" }, row("th", titles), judged.worst.map((cells) => row("td", cells)))),
      judged.map?.along.length > 0 && make("div", {}, pictures(judged.map))),
  ];
}

const printed = (log) => log && [make("h4", {}, "The backend printed"), make("pre", { tabindex: 0 }, log)];

function pictures({ shape, along, plane, rows }) {
  return [
    make("h4", {}, `Where the errors lie in [${shape}] `,
      make("span", { class: "hint" }, "stronger colour: more of them")),
    make("div", { class: "pictures" },
      rows.length > 0 && make("figure", {},
        make("figcaption", {}, `axis ${plane[0]} down, axis ${plane[1]} across`),
        grid(rows, shape[plane[0]], shape[plane[1]])),
      make("div", {}, along.map(({ axis, cells }) => make("figure", {},
        make("figcaption", {}, `along axis ${axis}`), grid([cells], 1, shape[axis]))))),
  ];
}

// Each digit of `rows` is the share of wrong elements in a cell, which may span several indices.
function grid(rows, height, width) {
  const strip = height === 1;
  const across = Math.min(strip ? 200 : 28, 200 / rows[0].length);
  const down = strip ? 14 : Math.min(28, 200 / rows.length);
  const [left, right, bottom] = [strip ? 0 : 34, across * rows[0].length, down * rows.length];
  const span = (i, cells, size) => {
    const [first, end] = [i, i + 1].map((edge) => Math.floor((edge * size) / cells));
    return end - first > 1 ? `${first}–${end - 1}` : first;
  };
  const cells = rows.map((row, y) => [...row].map((digit, x) => make("rect", {
    x: left + x * across, y: y * down, width: across - 1, height: down - 1,
    ...(digit === "0" ? {} : { class: "bad", "fill-opacity": 0.3 + (0.7 * digit) / 9 }),
  }, make("title", {}, !strip && `${span(y, rows.length, height)}, `, span(x, row.length, width)))));
  const label = (x, y, anchor, text) => make("text", { x, y, "text-anchor": anchor }, text);
  const size = { width: left + right, height: bottom + 14 };
  return make("svg", { ...size, role: "img", "aria-label": "wrong elements" }, cells,
    label(left, bottom + 11, "start", 0), label(left + right, bottom + 11, "end", width - 1),
    !strip && [label(left - 4, 10, "end", 0), label(left - 4, bottom - 3, "end", height - 1)]);
}

// A bar for each operator: linear up to the allowance, and logarithmic beyond it.
// `choose`, if given, is called with the step of a bar that is clicked.
function alongTheModel(steps, choose) {
  const [left, base, allowed, top] = [44, 150, 60, 8];
  const width = Math.min(28 * Math.max(steps.length, 6), choose ? 1100 : 620, innerWidth - 110);
  const across = Math.min(28, width / steps.length);
  const bar = (step, i) => {
    const share = typeof step.share === "number" ? step.share : Infinity;
    const beyond = Math.min(1, Math.max(0.1, Math.log10(share || Infinity) / 3));
    const height = step.conforms
      ? Math.max(2, (base - allowed) * share)
      : base - allowed + (allowed - top) * beyond;
    return make("rect", {
      class: step.conforms ? "good" : "bad",
      x: left + i * across, y: base - height, width: Math.max(across * 0.8, 1), height,
      ...(choose && { onclick: () => choose(step), cursor: "pointer" }),
    }, make("title", {}, `${step.operator} → ${step.tensor}: ${percent(share)} of its allowance`));
  };
  const label = (y, text) => make("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, text);
  const size = { viewBox: `0 0 ${left + width} ${base + 8}`, width: left + width };
  return [
    make("h4", {}, "Error along the model ",
      make("span", { class: "hint" }, `as a share of the allowance of each of ${steps.length} results`)),
    make("svg", { ...size, role: "img", "aria-label": "error along the model" },
      steps.map(bar), make("line", { x1: left, x2: left + width, y1: allowed, y2: allowed }),
      label(base, "0"), label(allowed, "100%"), label(top, "1000×")),
  ];
}
