// Plotly has no keyboard support. Here Tab reaches each chart that takes clicks, arrows move its hover, and Enter clicks.
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -Infinity], End: [0, Infinity] };
const places = new Map(); // By name, since a click replaces the chart's element.
const spoken = Object.assign(document.createElement("div"), { className: "chart-keys-spoken", role: "status" });

const nameOf = (chart) => chart.layout?.meta?.clicks && `${location.pathname} ${chart.layout.meta.clicks}`;
const placeOf = (point) => JSON.stringify([point.curveNumber, point.customdata]); // A filter may reorder the points.
const within = (index, list) => Math.max(0, Math.min(index, list.length - 1));
const isDrawn = (chart) => chart.querySelector(".trace");

function focusableCharts() {
  const charts = [...document.querySelectorAll(".js-plotly-plot")].filter(nameOf);
  for (const chart of charts) {
    Object.assign(chart, { tabIndex: 0, role: "application", ariaLabel: "Arrow keys choose a point, and Enter opens it" });
  }
  return charts;
}

// A row is a series, or one height of a chart that is laid out in rows. Its points run from left to right.
function rowsOf(chart) {
  const rows = [];
  chart.data.forEach((trace, curveNumber) => {
    if (!trace.customdata || trace.hoverinfo === "skip" || trace.visible === "legendonly") return;
    const isInRows = trace.orientation === "h" || (trace.type === "scatter" && !trace.mode.includes("lines"));
    trace.customdata.forEach((customdata, pointNumber) => {
      const [x, y] = [trace.x[pointNumber], trace.y[pointNumber]];
      if (x === null || y === null) return;
      const subplot = (trace.xaxis ?? "x") + (trace.yaxis ?? "y");
      const point = { curveNumber, pointNumber, customdata, subplot, across: typeof x === "string" ? Date.parse(x) : x };
      (rows[isInRows ? y : curveNumber] ??= []).push(point);
    });
  });
  return rows.filter(Boolean).map((row) => row.sort((a, b) => a.across - b.across));
}

function move(chart, down = 0, right = 0) {
  const rows = rowsOf(chart);
  if (!rows.length) return null;
  const from = rows.flat().find((point) => placeOf(point) === places.get(nameOf(chart))) ?? rows[0][0];
  const row = rows[within(rows.findIndex((points) => points.includes(from)) + down, rows)];
  const distances = row.map((point) => Math.abs(point.across - from.across));
  const point = row[within((down ? distances.indexOf(Math.min(...distances)) : row.indexOf(from)) + right, row)];
  places.set(nameOf(chart), placeOf(point));
  Plotly.Fx.hover(chart, [{ curveNumber: point.curveNumber, pointNumber: point.pointNumber }], point.subplot);
  const hover = chart.data[point.curveNumber].hovertext[point.pointNumber].replaceAll("<br>", ", ");
  spoken.textContent = new DOMParser().parseFromString(hover, "text/html").body.textContent;
  return point;
}

function keepFocusOn(name) {
  const watcher = new MutationObserver(() => {
    if (document.activeElement !== document.body) return;
    focusableCharts().find((chart) => nameOf(chart) === name && isDrawn(chart))?.focus({ preventScroll: true });
  });
  watcher.observe(document.body, { childList: true, subtree: true });
  for (const input of ["keydown", "pointerdown"]) addEventListener(input, () => watcher.disconnect(), { once: true, capture: true });
}

function onKey(event) {
  const chart = event.target;
  if (event.key === "Tab") focusableCharts(); // Only now, so that drawing a page costs nothing more.
  if (!nameOf(chart) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in MOVES) {
    move(chart, ...MOVES[event.key]);
  } else if (event.key === "Enter" || event.key === " ") {
    const point = move(chart);
    if (point) chart.emit("plotly_selected", { points: [point] });
    keepFocusOn(nameOf(chart));
  } else {
    return;
  }
  event.preventDefault();
}

export default function () {
  const listening = new AbortController();
  const on = (name, listener) => document.addEventListener(name, listener, { signal: listening.signal });
  on("keydown", onKey);
  on("focusin", ({ target }) => nameOf(target) && target.matches(":focus-visible") && move(target));
  on("focusout", ({ target }) => nameOf(target) && Plotly.Fx.unhover(target));
  document.body.append(spoken);
  return () => {
    listening.abort();
    spoken.remove();
  };
}
