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
  if (target === desk.parts.search) return searchAction(event.key, desk)

  const commanded = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")
  if (commanded) return event.key === "z" && !event.altKey && !event.shiftKey ? () => desk.undo() : undefined
  const onControl = Boolean(target.closest(CONTROLS))
  if (event.key === "ArrowLeft" && (inside || !onControl)) return () => desk.undo()
  if (!desk.sitting.current) return
  if (event.key === "ArrowRight" && (inside || !onControl)) return () => desk.skip()
  if (event.key === "Enter" && !onControl) return () => desk.accept()
  if (event.key === ".") return () => desk.openNote()
  if (event.key === "/") return () => desk.startSearch("")
  if (/^\d$/.test(event.key)) return () => desk.picker.pickDigit(event.key)
  if (/^\p{L}$/u.test(event.key)) return () => desk.startSearch(event.key)
}

function searchAction(key, desk) {
  if (key === "Enter") return () => desk.picker.pickActive()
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
