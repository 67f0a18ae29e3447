// The Results table.

const OUTCOMES = {
  pass: ["good", "The expected label won, or the score passed"],
  weak: ["warning", "The expected label won, but not surely enough for the floor"],
  disagreement: ["bad", "Another label than the expected one won, or the score was too low"],
  error: ["bad", "The classifier gave no answer"],
  skipped: ["", "No label fits"],
  classified: ["", "No label was expected"],
};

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
  if (row.gold === null) return [el("span", "muted small", "Not labelled")];
  if (row.gold === row.choice) return [el("span", "tag good", "right")];
  return [row.choice !== null && el("span", "tag bad", "wrong"), line("small muted", `Gold label: ${row.gold}`)];
}

function labelCell(row) {
  if (row.choice === null) return [el("span", "muted", "–")];
  return [el("div", "pair", swatch(row.color), line("", row.choice))];
}

function columnsFor(data) {
  const sureness = (row) => [el("div", "pair number", row.sureness, row.low_confidence && el("span", "tag warning", "low"))];
  const outcome = ({ outcome }) => [Object.assign(el("span", `tag ${OUTCOMES[outcome][0]}`, outcome), { title: OUTCOMES[outcome][1] })];
  return [
    ["Trace (time in UTC)", "", traceCell],
    data.showLabel && ["Answer", "14%", labelCell],
    data.showLabel && [data.scale, "96px", sureness],
    data.rows.some((row) => row.reason || row.error || row.parts.length) &&
      [data.rows.some((row) => row.reason || row.error) ? "Why" : "Why (likeliest labels)", data.showLabel ? "30%" : "48%", whyCell],
    data.showScore && ["Score", "64px", (row) => [el("span", "number", row.score)]],
    data.showOutcome && ["Outcome", "112px", outcome],
    data.showGold && ["Right or wrong", "16%", goldCell],
  ].filter(Boolean);
}

export default (component) => drawTable(component, columnsFor(component.data));
