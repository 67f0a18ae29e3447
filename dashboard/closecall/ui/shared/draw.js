// Drawing that all our components share. Text only ever enters the page as text nodes.

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

function percent(p) {
  if (p > 0 && p < 0.005) return "<1%";
  return p < 1 && p >= 0.995 ? ">99%" : `${Math.round(p * 100)}%`;
}

// As numbers.rounded_down.
function roundedDown(confidence) {
  return (Math.floor((confidence + 1e-9) * 100) / 100).toFixed(2);
}

function swatch(color) {
  const node = el("span", "swatch");
  node.style.background = color;
  return node;
}

function filled(part, size) {
  const node = el("span", part.rest ? "fill rest" : "fill");
  node.style.backgroundColor = part.color;
  Object.assign(node.style, size);
  return node;
}

// One stacked bar. `parts` come from drawing.distribution_data.
function drawStack(parts) {
  const shown = parts.filter((part) => part.p >= 0.005); // Less would be a sliver.
  const stack = el("div", "stack", ...shown.map((part) => filled(part, { flexGrow: part.p * 1000 })));
  stack.title = shown.map((part) => `${part.label} ${percent(part.p)}`).join("\n");
  return stack;
}

// A bar for each label.
function drawBars(parts) {
  const rows = parts.map((part) => {
    const name = el("span", part.rest ? "name muted" : "name", part.label);
    name.title = part.label;
    return el(
      "div",
      part.chosen ? "bar chosen" : "bar",
      el("span", "label", name, part.mark && el("span", "tag", part.mark)),
      el("span", "track", filled(part, { width: `${Math.min(part.p, 1) * 100}%` })),
      el("span", "number", percent(part.p)),
    );
  });
  return el("div", "bars", ...rows);
}
