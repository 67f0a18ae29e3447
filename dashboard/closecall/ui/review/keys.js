// Which key does what. No letter is a command, so a label's name can be typed at any moment.

const OUTSIDE_FIELDS = "input:not([type=checkbox], [type=radio]), textarea, select, [contenteditable], canvas"
const OVERLAYS = "[role=dialog], [role=listbox], [role=menu]"
const CONTROLS = "button, a, summary, input, [role=radio], [role=tab]"

// Returns what the key should do, or nothing when it belongs to the browser or the rest of the page.
function actionFor(event, desk) {
  const target = event.composedPath()[0]
  const inside = desk.root.contains(target)
  if (event.isComposing || desk.askingName) return
  if (!inside && (target.matches(OUTSIDE_FIELDS) || target.closest(OVERLAYS))) return
  if (target === desk.parts.note) return ["Enter", "Escape"].includes(event.key) ? () => desk.focus() : undefined
  if (target === desk.parts.search) return searchAction(event, desk)

  const commanded = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")
  if (commanded) return event.key === "z" && !event.altKey && !event.shiftKey ? () => desk.undo() : undefined
  const onControl = Boolean(target.closest(CONTROLS))
  if (event.key === "ArrowLeft" && (inside || !onControl)) return () => desk.undo()
  const typed = desk.justTyped(event)
  const isCharacter = [...event.key].length === 1
  const isShortcut = desk.picker.hasDigit(event.key)
  // What follows digits this quickly shows that they began a name, such as 404_error, and were no shortcuts.
  const endsName = typed?.length > 1 && ["Enter", "ArrowDown"].includes(event.key)
  if (typed && !isShortcut && (isCharacter || endsName)) return () => desk.retype(event.key)
  if (typed !== null && event.key === "Enter") return () => {} // It confirms the label just given, not the next.
  if (!desk.sitting.current) return
  if (event.key === "ArrowRight" && (inside || !onControl)) return () => desk.skip()
  if (event.key === "Enter" && !onControl) return () => desk.accept()
  if (event.key === ".") return () => desk.openNote()
  if (event.key === "/") return () => desk.startSearch("")
  if (isShortcut) return () => desk.pickDigit(event)
  if (isCharacter && event.key !== " ") return () => desk.startSearch(event.key)
}

function searchAction(event, desk) {
  const { key } = event
  if (key === "Enter") return () => desk.pickFound(event)
  if (key === "ArrowDown") return () => desk.picker.move(1)
  if (key === "ArrowUp") return () => desk.picker.move(-1)
  if (key === "Escape") return () => desk.endSearch()
}

function handleKey(event, desk) {
  const action = actionFor(event, desk)
  if (!action) return
  event.preventDefault()
  event.stopPropagation() // Streamlit has letter shortcuts of its own.
  // A key that is held down must not label traces that nobody has read.
  if (!event.repeat || ["ArrowUp", "ArrowDown"].includes(event.key)) action()
}
