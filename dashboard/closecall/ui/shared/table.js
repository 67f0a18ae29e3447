// A table of traces. A click or Enter on a row opens it, and the arrow keys move between rows.

function line(className, text) {
  const node = el("div", `line ${className}`, text);
  node.title = text;
  return node;
}

function traceCell(row, ...more) {
  const { trace, trial } = row.place;
  const facts = [(row.preview || row.match) && trace, trial > 0 && `trial ${trial}`, row.time, row.unread, ...more];
  const [before, found, after] = row.match ?? [];
  const text = row.match ? el("div", "line", before, el("mark", "", found), after) : line("", row.preview ?? trace);
  return [text, line("small muted", facts.filter(Boolean).join(" · "))];
}

// Each column is [title, width, a function that gives the nodes of a row's cell].
function drawTable({ data, parentElement, setTriggerValue }, columns) {
  const root = parentElement.querySelector(".root");
  root.open = (row) => setTriggerValue("open", row.place);
  // Redrawing the same rows would drop the keyboard's focus.
  const drawn = JSON.stringify(data);
  if (root.drawn === drawn) return;
  root.drawn = drawn;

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
