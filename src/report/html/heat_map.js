// Ranks by time. Each row has a letter a slice: "a" to "u" for 0 to 100%, "!" for stuck and " " for unknown.

const shareOf = (letter) => (letter.charCodeAt(0) - "a".charCodeAt(0)) / 20;

function secondsText(seconds, whole) {
  const [unit, size] = whole < 1e-3 ? ["us", 1e-6] : whole < 2 ? ["ms", 1e-3] : whole < 600 ? ["s", 1] : ["min", 60];
  return `${Number((seconds / size).toPrecision(4))} ${unit}`;
}

/** Where each row lies. Among many, a culprit's row stays tall, so that it cannot be missed. */
function layRows(rows) {
  const usual = Math.max(1, Math.min(26, 512 / rows.length));
  const culprits = rows.filter((row) => row.culprit).length;
  const tall = Math.max(usual, Math.min(16, 256 / Math.max(culprits, 1)));
  let top = 2;
  return rows.map((row) => {
    const height = row.culprit ? tall : usual;
    top += height;
    return { ...row, top: top - height, height };
  });
}

function paintRows(pen, rows, left, width) {
  const [cold, hot, stuck] = ["cold", "hot", "stuck"].map(colour);
  const channel = (hex, at) => parseInt(hex.substr(1 + 2 * at, 2), 16);
  const blend = (share) =>
    `rgb(${[0, 1, 2].map((at) => Math.round(channel(cold, at) * (1 - share) + channel(hot, at) * share))})`;
  const paints = Object.fromEntries([..."abcdefghijklmnopqrstu"].map((letter) => [letter, blend(shareOf(letter))]));
  paints["!"] = stuck;
  for (const { shades, top, height } of rows) {
    const edge = (slice) => Math.round(left + (width * slice) / shades.length);
    const [from, to] = [Math.round(top), Math.round(top + height) - (height >= 8 ? 1 : 0)];
    for (const run of shades.matchAll(/([a-u!])\1*/g)) {
      pen.fillStyle = paints[run[1]];
      pen.fillRect(edge(run.index), from, edge(run.index + run[0].length) - edge(run.index), Math.max(1, to - from));
    }
  }
}

function labelRows(pen, rows, left, width) {
  const middle = (row) => row.top + row.height / 2;
  const labelled = [];
  const every = rows.length <= 32 ? 1 : 2 ** Math.ceil(Math.log2((24 * rows.length) / Math.max(512, rows.length)));
  pen.textAlign = "right";
  pen.textBaseline = "middle";
  for (const row of [
    ...rows.filter((each) => each.culprit),
    ...rows.filter((each, at) => !each.culprit && at % every === 0),
  ]) {
    pen.fillStyle = pen.strokeStyle = colour(row.culprit ? "bad" : "faint");
    pen.lineWidth = 2;
    if (row.culprit && row.height >= 6) pen.strokeRect(left, Math.round(row.top), width, Math.round(row.height) - 1);
    if (row.culprit && row.height < 6) pen.fillRect(left - 5, row.top, 4, Math.max(1, row.height));
    if (labelled.some((other) => Math.abs(middle(other) - middle(row)) < 13)) continue;
    labelled.push(row);
    pen.font = `${row.culprit ? "bold " : ""}12px ${getComputedStyle(document.body).fontFamily}`;
    pen.fillText(`${row.culprit ? "\u25b6 " : ""}rank ${row.rank}`, left - 8, Math.max(7, middle(row)));
  }
}

function labelTime(pen, seconds, left, width, top) {
  const minute = seconds >= 600 ? 60 : 1;
  const rough = seconds / minute / Math.max(2, width / 130);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = minute * decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  pen.fillStyle = colour("faint");
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textAlign = "center";
  for (let at = 0; at * step <= seconds; ++at) {
    const x = Math.round(left + (width * at * step) / seconds);
    pen.fillRect(x, top + 1, 1, 4);
    pen.fillText(secondsText(at * step, seconds), x, top + 14);
  }
}

function heatMapBlock({ seconds, rows: given }) {
  const [left, right, below] = [92, 24, 24];
  const rows = layRows(given);
  const bottom = rows.at(-1).top + rows.at(-1).height;
  const canvas = make("canvas.map", {
    role: "img",
    ariaLabel: "Waiting, by rank and time",
    style: `height:${bottom + below}px`,
  });
  const readout = make("div.readout");
  const widthOfMap = () => Math.max(1, canvas.clientWidth - left - right);

  function paint() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = (bottom + below) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.strokeStyle = colour("rule");
    pen.strokeRect(left - 0.5, 1.5, widthOfMap() + 1, Math.round(bottom) - 2);
    paintRows(pen, rows, left, widthOfMap());
    labelRows(pen, rows, left, widthOfMap());
    labelTime(pen, seconds, left, widthOfMap(), bottom);
  }
  painters.push(paint);
  addEventListener("resize", paint);

  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const row = rows.find((each) => offsetY < each.top + each.height);
    const part = (offsetX - left) / widthOfMap();
    const letter = row?.shades[Math.floor(part * row.shades.length)];
    const doing =
      letter === "!"
        ? "in an unfinished operation"
        : letter === " "
          ? "not recorded"
          : letter && `${Math.round(100 * shareOf(letter))}% in communication`;
    readout.textContent = letter
      ? `Rank ${row.rank}${row.host && ` on ${row.host}`}, at ${secondsText(part * seconds, seconds)}: ${doing}`
      : "";
  };
  const has = (pattern) => rows.some((row) => pattern.test(row.shades));
  const culprit = rows.find((row) => row.culprit)?.culprit;
  return make(
    "figure",
    {},
    make(
      "figcaption",
      {},
      has(/[a-u]/) &&
        keyOf("0 to 100% of the time in communication", "linear-gradient(90deg, var(--cold), var(--hot))", "scale"),
      has(/!/) && keyOf("in an unfinished operation", "var(--stuck)"),
      has(/ /) && keyOf("not recorded, or ended", "var(--card)"),
      culprit && keyOf(`culprit (${culprit})`, "var(--bad)"),
    ),
    canvas,
    readout,
  );
}
