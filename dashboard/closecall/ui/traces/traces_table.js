// The Traces table.

const MOST_ANSWERS = 4;

function sizeCell(row) {
  const calls = row.tool_calls > 0 && line("small muted", `${row.tool_calls} tool call${row.tool_calls > 1 ? "s" : ""}`);
  const failed = row.tool_errors > 0 && el("span", "tag bad", `${row.tool_errors} failed`);
  return [line("", row.turns ? `${row.turns} turn${row.turns > 1 ? "s" : ""}` : "No text"), el("div", "pair", calls, failed)];
}

function answersCell(row) {
  const shown = row.answers.slice(0, MOST_ANSWERS).map(({ classifier, label, color }) =>
    el("div", "leader small", line("muted", classifier), label !== null && swatch(color), line("", label ?? "no label")),
  );
  if (row.answers.length > MOST_ANSWERS) shown[MOST_ANSWERS - 1] = line("small muted", `and ${row.answers.length - MOST_ANSWERS + 1} more`);
  return [shown.length ? el("div", "answers", ...shown) : el("span", "muted", "–")];
}

function labelCell(row) {
  const none = row.labels_differ ? el("span", "tag warning", "Labels differ") : !row.note && el("span", "muted", "–");
  const label = row.gold === null ? none : el("div", "pair", swatch(row.color), line("", row.gold));
  return [label, row.note && line("small muted", row.note)];
}

export default (component) =>
  drawTable(
    component,
    [
      ["Trace (time in UTC)", "", traceCell],
      ["Length", "150px", sizeCell],
      component.data.rows.some((row) => row.answers.length) && ["Answers", "30%", answersCell],
      ["Label and note", "19%", labelCell],
    ].filter(Boolean),
  );
