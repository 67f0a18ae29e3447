// Shows one conversation or one distribution.
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".root");
  // Redrawing the same data would close what the reader has unfolded.
  const drawn = JSON.stringify(data);
  if (root.drawn === drawn) return;
  root.drawn = drawn;
  if (data.conversation) {
    root.replaceChildren(drawConversation(data.conversation));
    Object.assign(root.style, { maxHeight: data.maxHeight ? `${data.maxHeight}px` : "", overflowY: "auto" });
    root.scrollTop = 0;
  } else if (data.distribution.length) {
    root.replaceChildren(drawBars(data.distribution));
  } else {
    root.replaceChildren(el("span", "muted", "No probabilities were reported."));
  }
}
