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

function folded(className, title, hint, ...body) {
  const summary = el("summary", "", el("span", "title", title), el("span", "hint", hint.slice(0, 200)));
  return el("details", `folded ${className}`, summary, ...body);
}

function drawToolCall(call, result) {
  const name = call?.name ?? result.name ?? "tool";
  return folded(
    result?.is_error ? "tool failed" : "tool",
    result?.is_error ? `${name} (error)` : name,
    call?.arguments ?? result?.content ?? "",
    call?.arguments ? el("pre", "", call.arguments) : null,
    result && el("pre", "", result.content ?? ""),
  );
}

// The whole conversation, with the system prompt and each tool call folded.
function drawConversation(messages) {
  if (!messages.length) return el("p", "muted", "No text was imported for this trace.");
  const answered = new Set();
  const resultOf = (call, from) => {
    const found = messages.find(
      (m, i) => i > from && m.role === "tool" && !answered.has(m) && m.tool_call_id === call.id,
    );
    answered.add(found);
    return found;
  };
  const list = el("div", "conversation");
  messages.forEach((message, index) => {
    const text = message.content ?? "";
    if (message.role === "system") {
      list.append(folded("system", "System prompt", text, el("pre", "", text)));
    } else if (message.role === "tool") {
      if (!answered.has(message)) list.append(drawToolCall(null, message));
    } else if (text) {
      const speaker = message.role === "user" ? "User" : "Agent";
      list.append(el("div", `turn ${message.role}`, el("div", "speaker", speaker), el("div", "text", text)));
    }
    for (const call of message.tool_calls ?? []) list.append(drawToolCall(call, resultOf(call, index)));
  });
  return list;
}
