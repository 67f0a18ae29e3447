// Shows one conversation or one distribution.
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".root");
  // Redrawing the same data would close what the reader has unfolded.
  const drawn = JSON.stringify(data);
  if (root.drawn === drawn) return;
  root.drawn = drawn;
  if (data.conversation) {
    const conversation = drawConversation(data.conversation);
    root.replaceChildren(conversation);
    if (data.conversation.length >= LONG_CONVERSATION) {
      const facts = el("span", "muted", conversationFacts(data.conversation).join(" · "));
      const goToEnd = () => conversation.lastElementChild?.scrollIntoView({ block: "nearest" });
      root.prepend(el("div", "contents", facts, ...conversationControls(conversation, goToEnd)));
    }
    Object.assign(root.style, { maxHeight: data.maxHeight ? `${data.maxHeight}px` : "", overflowY: "auto" });
    root.scrollTop = 0;
  } else if (data.distribution.length) {
    root.replaceChildren(drawBars(data.distribution));
  } else {
    root.replaceChildren(el("span", "muted", "No probabilities were reported."));
  }
}
