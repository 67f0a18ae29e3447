// The Results table. A click or Enter on a row opens it, and the arrow keys move between rows.

const OUTCOME_TONES = { pass: "good", weak: "warning", disagreement: "bad", error: "bad" };

function line(className, text) {
  const node = el("div", `line ${className}`, text);
  node.title = text;
  return node;
}

function traceCell(row) {
  const { trace, trial } = row.place;
  const facts = [row.preview && trace, trial > 0 && `trial ${trial}`, row.time, row.unread];
  return [line("", row.preview ?? trace), line("small muted", facts.filter(Boolean).join(" · "))];
}

function whyCell(row) {
  if (row.error !== null) return [el("div", "prose error", row.error)];
  if (row.reason) return [el("div", "prose", row.reason)];
  if (!row.parts.length) return [el("span", "muted", "No probabilities")];
  const leaders = row.parts
    .filter((part) => part.p >= 0.005)
    .sort((a, b) => Boolean(a.rest) - Boolean(b.rest) || b.p - a.p)
    .slice(0, 3)
    .map((part) => el("span", "leader", swatch(part.color), line("", part.label), percent(part.p)));
  return [drawStack(row.parts), el("div", "leaders small muted", ...leaders)];
}

function goldCell(row) {
  if (row.gold === null) return [el("span", "muted", "–")];
  if (row.gold === row.choice) return [el("span", "tag good", "right")];
  return [el("div", "pair", row.choice !== null && el("span", "tag bad", "wrong"), line("", row.gold))];
}

function labelCell(row) {
  if (row.choice === null) return [el("span", "muted", "–")];
  return [el("div", "pair", swatch(row.color), line("", row.choice))];
}

function columnsFor(data) {
  const sureness = (row) => [el("div", "pair number", row.sureness, row.low_confidence && el("span", "tag warning", "low"))];
  const outcome = (row) => [el("span", `tag ${OUTCOME_TONES[row.outcome] ?? ""}`, row.outcome)];
  return [
    ["Trace (time in UTC)", "", traceCell],
    data.showLabel && ["Label", "14%", labelCell],
    data.showLabel && [data.scale, "96px", sureness],
    ["Why", data.showLabel ? "30%" : "48%", whyCell],
    data.showScore && ["Score", "64px", (row) => [el("span", "number", row.score)]],
    data.showOutcome && ["Outcome", "112px", outcome],
    data.showGold && ["Gold", "16%", goldCell],
  ].filter(Boolean);
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".root");
  root.open = (row) => setTriggerValue("open", row.place);
  // Redrawing the same rows would drop the keyboard's focus.
  const drawn = JSON.stringify(data);
  if (root.drawn === drawn) return;
  root.drawn = drawn;

  const columns = columnsFor(data);
  const headers = columns.map(([title, width]) => {
    const header = el("th", "", title);
    header.style.width = width;
    return header;
  });
  const rows = data.rows.map((row) => {
    const node = el("tr", "", ...columns.map(([, , draw]) => el("td", "", ...draw(row))));
    node.tabIndex = 0;
    node.onclick = () => root.open(row);
    node.onkeydown = (event) => {
      if (event.key === "Enter") root.open(row);
      else if (event.key === "ArrowDown") node.nextSibling?.focus();
      else if (event.key === "ArrowUp") node.previousSibling?.focus();
      else return;
      event.preventDefault();
    };
    return node;
  });
  root.replaceChildren(el("table", "", el("thead", "", el("tr", "", ...headers)), el("tbody", "", ...rows)));
}
