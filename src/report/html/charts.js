// Line and dot charts, drawn by Chart.js.

const numberText = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 6 });

function bytesText(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const keyOf = (text, paint, kind = "") => make(`span.key.${kind}`, { style: `--key:${paint}` }, text);

/** A warm-up step may take a hundred times as long as the rest. It is pinned to the top, so they stay legible. */
function ceilingOf(lines) {
  const steady = lines.flatMap((line) => {
    const unusual = new Set([...line.warmup, ...line.stalls]);
    return line.y.filter((y, at) => y !== null && !unusual.has(at));
  });
  const ceiling = 3 * Math.max(...steady);
  return ceiling > 0 && lines.some((line) => line.y.some((y) => y > ceiling)) ? ceiling : Infinity;
}

/** A NaN or a failure lies on the floor. */
function datasetOf(line, paint, { toX, ceiling, floor }) {
  const warmup = new Set(line.warmup);
  const stalls = new Set(line.stalls);
  const isLine = line.style === "line" || line.style === "stairs";
  const isMissing = (at) => line.y[at] === null;
  const isPinned = (at) => line.y[at] > ceiling;
  const usualRadius = !isLine ? (line.x.length > 300 ? 2 : 4) : line.style === "line" && line.x.length <= 40 ? 2.5 : 0;
  const paintOf = (at) => (stalls.has(at) || isMissing(at) ? colour("bad") : warmup.has(at) ? colour("faint") : paint);
  const each = (pick) => line.x.map((_, at) => pick(at));
  return {
    label: line.name,
    data: each((at) => ({ x: toX(line.x[at]), y: isMissing(at) ? floor : Math.min(line.y[at], ceiling) })),
    showLine: isLine,
    stepped: line.style === "stairs",
    borderColor: line.style === "crosses" ? colour("bad") : paint,
    backgroundColor: line.style === "rings" || line.style === "crosses" ? "transparent" : paint,
    borderWidth: line.x.length > 300 && line.style === "line" ? 1.2 : 2,
    segment: {
      borderColor: ({ p0DataIndex: at }) => (isMissing(at) || isMissing(at + 1) ? "transparent" : undefined),
      borderDash: ({ p0DataIndex: at }) => (warmup.has(at) ? [3, 3] : undefined),
    },
    pointStyle: each((at) =>
      isMissing(at) ? "crossRot" : isPinned(at) ? "triangle" : line.style === "stairs" ? "line" : "circle",
    ),
    pointRadius: each((at) =>
      isMissing(at) || isPinned(at) ? 5 : stalls.has(at) ? 3.5 : warmup.has(at) ? 2.5 : usualRadius,
    ),
    pointBorderColor: each(paintOf),
    pointBackgroundColor: line.style === "rings" ? "transparent" : each(paintOf),
    pointBorderWidth: each((at) => (isMissing(at) || line.style === "rings" || line.style === "stairs" ? 1.5 : 0)),
    clip: false,
  };
}

/** Shades from each line's first step to the end of its warm-up. */
function warmupBand(lines) {
  const beforeDatasetsDraw = (chart) => {
    const { ctx, chartArea, scales } = chart;
    ctx.save();
    ctx.fillStyle = colour("faint");
    ctx.globalAlpha = 0.18 / lines.length;
    lines.forEach((line, at) => {
      if (line.warmup.length === 0 || !chart.isDatasetVisible(at)) return;
      const last = line.warmup.at(-1);
      const from = scales.x.getPixelForValue(line.x[0]);
      const to = scales.x.getPixelForValue((line.x[last] + (line.x[last + 1] ?? line.x[last])) / 2);
      ctx.fillRect(from, chartArea.top, Math.max(to - from, 3), chartArea.height);
    });
    ctx.restore();
  };
  return { id: "warmup", beforeDatasetsDraw };
}

function horizontalAxis({ axis, names, lines }) {
  const xs = lines.flatMap((line) => line.x);
  const [least, most] = [Math.min(...xs), Math.max(...xs)];
  if (axis === "bytes") {
    const [min, max] = [Math.floor(Math.log2(least) + 0.02), Math.ceil(Math.log2(most) - 0.02)];
    const ticks = { stepSize: max - min > 14 ? 2 : 1, callback: (power) => bytesText(2 ** power) };
    return { toX: Math.log2, text: bytesText, scale: { min, max, ticks } };
  }
  if (axis === "names") {
    const short = (name) => (name.length > 18 ? name.slice(0, 16) + "..." : name);
    const afterBuildTicks = (scale) => (scale.ticks = names.map((_, value) => ({ value })));
    const scale = {
      min: -0.5,
      max: names.length - 0.5,
      afterBuildTicks,
      ticks: { callback: (at) => short(names[at]) },
    };
    return { toX: (x) => x, text: (x) => names[x], scale };
  }
  return {
    toX: (x) => x,
    text: numberText,
    scale: { min: least, max: most, ticks: { precision: 0, maxTicksLimit: 12, includeBounds: false } },
  };
}

function chartOptions(block, across, bounds) {
  const axis = (text, scale) => ({
    type: "linear",
    ...scale,
    title: { display: text !== "", text, color: colour("faint") },
    ticks: { color: colour("faint"), maxRotation: 0, ...scale.ticks },
    grid: { color: colour("rule"), borderColor: colour("rule") },
  });
  const powersOfTen = (value) => (Number.isInteger(Number(Math.log10(value).toFixed(6))) ? numberText(value) : null);
  const values = block.lines.flatMap((line) => line.y).filter((y) => y > 0);
  const isLog = block.range === "log" && Math.max(...values) > 30 * Math.min(...values);
  const vertical = isLog
    ? { type: "logarithmic", ticks: { callback: powersOfTen } }
    : { beginAtZero: block.range !== "fitted", ...bounds, ticks: { maxTicksLimit: 7, includeBounds: false } };
  const title = ([{ datasetIndex, dataIndex }]) => {
    const line = block.lines[datasetIndex];
    return line.labels[dataIndex] ?? across.text(line.x[dataIndex]);
  };
  const label = ({ datasetIndex, dataIndex: at }) => {
    const { name, y, warmup, stalls, style } = block.lines[datasetIndex];
    const value =
      y[at] !== null ? `${numberText(y[at])} ${block.yLabel}` : style === "crosses" ? "no score" : "not a number";
    return (name && `${name}: `) + value + (warmup.includes(at) ? " (warm-up)" : stalls.includes(at) ? " (stall)" : "");
  };
  const usePointStyle = block.lines.some((line) => line.style !== "line");
  const legendLabels = { color: colour("text"), boxWidth: 12, boxHeight: usePointStyle ? 7 : 3, usePointStyle };
  return {
    animation: false,
    maintainAspectRatio: false,
    locale: "en-US",
    layout: { padding: { top: 8, right: 8 } },
    interaction: { mode: "nearest", intersect: false },
    scales: { x: axis(block.xLabel, across.scale), y: axis(block.yLabel, vertical) },
    plugins: {
      legend: { display: block.lines.some((line) => line.name), position: "bottom", labels: legendLabels },
      tooltip: { displayColors: false, callbacks: { title, label } },
    },
  };
}

function chartBlock(block, neighbours) {
  const { lines } = block;
  const canvas = make("canvas", { role: "img", ariaLabel: block.title });
  const across = horizontalAxis(block);
  const ceiling = ceilingOf(lines);
  // Parameters share one scale, or a small effect would look as large as any.
  const sameScale = block.axis === "names" ? neighbours.filter((other) => other.axis === "names") : [block];
  const allValues = sameScale.flatMap((chart) => chart.lines).flatMap((line) => line.y);
  const values = allValues.filter((y) => y !== null);
  const [least, most] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const floor = block.range === "fitted" ? least - 0.12 * (most - least || Math.abs(least) || 1) : 0;
  const bounds = {
    suggestedMin: least,
    suggestedMax: Math.min(most, ceiling),
    min: allValues.includes(null) ? floor : undefined,
    max: ceiling < Infinity ? ceiling : undefined,
  };
  painters.push(() => {
    Chart.getChart(canvas)?.destroy();
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    const paints = colour("lines").split(" ");
    const datasets = lines.map((line, at) => datasetOf(line, paints[at], { toX: across.toX, ceiling, floor }));
    const options = chartOptions(block, across, bounds);
    new Chart(canvas, { type: "scatter", data: { datasets }, options, plugins: [warmupBand(lines)] });
  });
  const legendLength = lines.reduce((sum, line) => sum + (line.name ? line.name.length + 6 : 0), 0);
  const legendHeight = 22 * Math.ceil(legendLength / (block.small ? 65 : 140));
  const some = (test) => lines.some(test);
  return make(
    block.small ? "figure.small" : "figure",
    {},
    make(
      "figcaption",
      {},
      make("h3", {}, block.title),
      some((line) => line.warmup.length > 0) && keyOf("warm-up", "color-mix(in srgb, var(--faint) 40%, transparent)"),
      some((line) => line.stalls.length > 0) && keyOf("stall", "var(--bad)", "stall"),
      ceiling < Infinity && make("span", {}, `\u25b2 off the scale, up to ${numberText(most)} ${block.yLabel}`),
      some((line) => line.style === "line" && line.y.includes(null)) && make("span", {}, "\u00d7 not a number"),
    ),
    make("div.plot", { style: `--legend:${legendHeight}px` }, canvas),
  );
}
