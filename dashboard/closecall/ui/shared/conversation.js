// Draws a conversation, with the controls that make a long one quick to read.

const LONG_CONVERSATION = 8;
const SKIM_SLOT = "closecall.skim";
const MOST_TO_INDENT = 100_000;

const amount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function folded(className, title, hint, ...body) {
  const summary = el("summary", "", el("span", "title", title), el("span", "hint", hint.slice(0, 200)));
  return el("details", `folded ${className}`, summary, ...body);
}

// Only the spacing changes. Printing the parsed value would round long numbers.
function indentedJson(text) {
  if (text.length > MOST_TO_INDENT || !/^\s*[[{]/.test(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + newLine());
    if (token === "}" || token === "]") return (depth--, newLine() + token);
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token.trim();
  });
}

function drawToolCall(call, result) {
  const name = call?.name ?? result.name ?? "tool";
  const node = result?.is_error
    ? folded("tool failed", `${name} (error)`, result.content ?? "")
    : folded("tool", name, call?.arguments ?? result?.content ?? "");
  const part = (title, text) => [el("div", "speaker", title), el("pre", "", indentedJson(text))];
  const fill = () => {
    if (call?.arguments) node.append(...part("Arguments", call.arguments));
    if (result) node.append(...part("Result", result.content ?? ""));
  };
  node.addEventListener("toggle", fill, { once: true });
  return node;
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

function conversationFacts(messages) {
  const calls = messages.flatMap((message) => message.tool_calls ?? []).length;
  const failed = messages.filter((message) => message.is_error).length;
  return [
    messages.length > 2 && amount(messages.length, "message"),
    calls && amount(calls, "tool call") + (failed ? `, ${failed} failed` : ""),
  ].filter(Boolean);
}

// Skimming cuts each of the agent's replies to a line, until it is clicked. The choice holds on every page.
function conversationControls(conversation, goToEnd) {
  const skim = el("button", "link");
  const show = (skimming) => {
    conversation.classList.toggle("skimming", skimming);
    skim.textContent = skimming ? "Show whole replies" : "Shorten replies";
  };
  show(localStorage.getItem(SKIM_SLOT) === "true");
  skim.onclick = () => {
    const skimming = !conversation.classList.contains("skimming");
    localStorage.setItem(SKIM_SLOT, skimming);
    show(skimming);
  };
  conversation.onclick = (event) => {
    if (conversation.classList.contains("skimming")) event.target.closest(".turn")?.classList.add("whole");
  };
  const toEnd = el("button", "link", "Go to the end");
  toEnd.onclick = goToEnd;
  return [skim, toEnd];
}
