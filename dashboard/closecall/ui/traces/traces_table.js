// The Traces table.

const MOST_ANSWERS = 4;

function sizedCell(row) {
  const count = (n, noun) => n > 0 && `${n} ${noun}${n > 1 ? "s" : ""}`;
  const [text, facts] = traceCell(row, count(row.turns, "turn") || "no text", count(row.tool_calls, "tool call"));
  return [text, el("div", "pair", facts, row.tool_errors > 0 && el("span", "tag bad", `${row.tool_errors} failed`))];
}

function answersCell(row) {
  const shown = row.answers.slice(0, MOST_ANSWERS).map(({ classifier, label, color }) =>
    el("div", "answer small", line("muted", classifier), swatch(color), line("", label ?? "no label")),
  );
  if (row.answers.length > MOST_ANSWERS) shown[MOST_ANSWERS - 1] = line("small muted", `and ${row.answers.length - MOST_ANSWERS + 1} more`);
  return [el("div", "answers", ...shown)];
}

function labelCell(row) {
  const none = row.labels_differ ? el("span", "tag warning", "Labels differ") : !row.note && el("span", "muted small", "Not labelled");
  const label = row.gold === null ? none : el("div", "pair", swatch(row.color), line("", row.gold));
  return [label, row.note && line("small muted", row.note)];
}

export default (component) =>
  drawTable(
    component,
    [
      ["Trace (time in UTC)", "", sizedCell],
      component.data.rows.some((row) => row.answers.length) && ["Classifiers’ answers", "38%", answersCell],
      ["Gold label and note", "19%", labelCell],
    ].filter(Boolean),
  );
