// A cell is a string, a [text, number] pair, or an object: `text`, and perhaps `sort`, `detail`, a badge or a gauge.

const textOf = (cell) => (typeof cell === "string" ? cell : Array.isArray(cell) ? cell[0] : cell.text);
const numberOf = (cell) => (Array.isArray(cell) ? cell[1] : cell.sort) ?? null;

/** From a value to its place in percent, on one scale for the whole column. */
function scaleOf(cells) {
  const gauges = cells.filter((cell) => cell.scale);
  if (gauges.length === 0 || gauges[0].scale === "share") return (value) => 100 * value;
  const isRatio = gauges[0].scale === "ratio";
  const isLog = isRatio && gauges.every((cell) => cell.sort > 0);
  const spread = (value) => (isLog ? Math.log(Math.max(value, 1e-9)) : value);
  const extent = (values) => [Math.min(...values), Math.max(...values)].map(spread);
  const [least, most] = extent(gauges.map((cell) => cell.sort).concat(isRatio ? [0.95, 1.05] : []));
  const [low, high] = extent(gauges.flatMap((cell) => [cell.low ?? cell.sort, cell.high ?? cell.sort]));
  // One wide interval must not squeeze the rest, so it may run off the end.
  const reach = Math.max(most - least, 0.05 * Math.abs(most)) || 1;
  const from = Math.max(Math.min(low, least), least - reach) - 0.06 * reach;
  const to = Math.min(Math.max(high, most), most + reach) + 0.06 * reach;
  return (value) => Math.max(0, Math.min(100, (100 * (spread(value) - from)) / (to - from)));
}

const detailOf = (text) => (text ? make("small", {}, text) : null);

function gaugeOf(cell, place) {
  const part = (kind, from, to) =>
    make(`i.${kind}`, {
      style: `left:${place(from)}%;` + (to === undefined ? "" : `width:${place(to) - place(from)}%`),
    });
  const parts = cell.fill
    ? [part("fill", 0, cell.sort)]
    : [
        cell.scale === "ratio" && part("mark", 1),
        cell.range && part("span", cell.low, cell.high),
        part("dot", cell.sort),
      ];
  return make("div.gauge", {}, make("span.track", {}, parts), make("span", {}, cell.text, detailOf(cell.range)));
}

function cellOf(cell, column) {
  const text = textOf(cell);
  if (cell.scale || cell.fill === true) return make("td", {}, gaugeOf(cell, column.place));
  if (cell.badge) return make("td", {}, make(`span.badge.${cell.badge}`, {}, text));
  const tag = cell.tag && make(`span.badge.tag.${cell.tone}`, {}, cell.tag);
  if (column.isNumber) return make("td.number", {}, tag, text, detailOf(cell.detail));
  return make(text.length > 30 ? "td.long" : "td", {}, text, tag, detailOf(cell.detail));
}

const collator = new Intl.Collator("en", { numeric: true });

/** Empty cells come last in either direction. */
function compareCells(a, b, direction) {
  if (textOf(a) === "" || textOf(b) === "") return (textOf(a) === "") - (textOf(b) === "");
  const areNumbers = numberOf(a) !== null && numberOf(b) !== null;
  return direction * (areNumbers ? numberOf(a) - numberOf(b) : collator.compare(textOf(a), textOf(b)));
}

function tableBlock({ headings, rows }) {
  const shownAtFirst = rows.length > 25 ? 16 : rows.length;
  const columns = headings
    .map((heading, at) => ({ heading, at, cells: rows.map((row) => row[at]).filter((cell) => textOf(cell) !== "") }))
    .filter(({ cells }) => cells.length > 0)
    .map(({ heading, at, cells }) => ({
      heading,
      at,
      place: scaleOf(cells),
      isNumber: cells.every((cell) => numberOf(cell) !== null && !cell.scale && cell.fill !== true),
    }));
  const body = make("tbody");
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows" });
  const all = make("button", {}, "Show all");
  const count = make("span");

  function show() {
    const wanted = filter.value.toLowerCase();
    const matching = rows.filter((row) =>
      row.some((cell) => `${textOf(cell)} ${cell.detail ?? ""}`.toLowerCase().includes(wanted)),
    );
    const shown = all.hidden ? matching : matching.slice(0, shownAtFirst);
    body.replaceChildren(
      ...shown.map((row) =>
        make(
          "tr",
          {},
          columns.map((column) => cellOf(row[column.at], column)),
        ),
      ),
    );
    count.textContent = `${shown.length} of ${matching.length} rows`;
  }

  const heads = columns.map(({ heading, at, isNumber }) => {
    const head = make(isNumber ? "th.number" : "th", { scope: "col" }, make("button", {}, heading));
    head.onclick = () => {
      const direction = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      rows.sort((a, b) => compareCells(a[at], b[at], direction));
      show();
    };
    return head;
  });
  filter.oninput = show;
  all.onclick = () => {
    all.hidden = true;
    show();
  };
  show();
  const table = make(columns.length < 5 ? "table.narrow" : "table", {}, make("thead", {}, make("tr", {}, heads)), body);
  return make(
    "div",
    {},
    make("div.scroll", {}, table),
    shownAtFirst < rows.length && make("div.controls", {}, filter, count, all),
  );
}
