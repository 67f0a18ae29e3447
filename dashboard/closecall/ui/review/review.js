// The review desk: joins the sitting, the outbox and the picker, and draws their state.

const REVIEWER_SLOT = "closecall.reviewer"
const BADGE_DELAY_MS = 700
const TYPING_GAP_MS = 500 // Keys closer than this are one word: nobody reads a trace in between.

class Desk {
  sitting = null
  askingName = false
  #drawn = null
  #added = new Map() // New labels, until the server lists them.
  #lastAction = ""
  #ended = false
  #isLeaving = false
  #typing = null // The digits that labelled the last traces, and when the last key came.
  #badgeTimer = null
  #conflicts = null
  #listening = new AbortController()

  constructor(root, setup, tell) {
    Object.assign(this, { root, setup, tell })
    const camel = id => id.replace(/-(.)/g, (_, letter) => letter.toUpperCase())
    this.parts = Object.fromEntries([...root.querySelectorAll("[id]")].map(node => [camel(node.id), node]))
    const give = (label, isNew) => this.give(label, isNew)
    this.picker = new Picker(this.parts.search, this.parts.options, setup.may_add_labels, setup.sides, give)
    // A sample is complete only once the server says so.
    const onSaved = () => (this.sitting?.current ? this.#updateBadges() : this.sitting?.refresh())
    this.outbox = new Outbox(setup.database, () => this.draw(), onSaved)
    this.#listen()
    this.outbox.send()
    const reviewer = setup.reviewer ?? localStorage.getItem(REVIEWER_SLOT)
    if (reviewer) this.#start(reviewer)
    else this.#askName()
  }

  get suggestion() {
    const answers = this.sitting.current.answers
    return answers.length === 1 ? answers[0].choice : null
  }

  give(label, isNew = false) {
    const id = this.sitting.current.trace_id
    if (isNew) this.#added.set(label, { name: label, is_new: true })
    this.sitting.label(label, this.parts.note.value.trim(), isNew)
    this.#acted(`Labelled ${id} as ${label}`)
  }

  pickDigit(event) {
    const digits = (this.justTyped(event) ?? "") + event.key
    this.picker.pickDigit(event.key)
    this.#typing = { digits, at: event.timeStamp }
  }

  pickFound(event) {
    this.picker.pickActive()
    this.#typing = { digits: "", at: event.timeStamp }
  }

  // Null unless a label was typed a moment ago.
  justTyped(event) {
    return event.timeStamp - this.#typing?.at < TYPING_GAP_MS ? this.#typing.digits : null
  }

  // Takes back what the digits labelled, and searches for them instead.
  retype(key) {
    const { digits } = this.#typing
    for (const _ of digits) this.undo()
    this.startSearch(["Enter", "ArrowDown"].includes(key) ? digits : digits + key)
    if (key === "ArrowDown") this.picker.move(1)
  }

  accept() {
    if (this.suggestion) this.give(this.suggestion)
  }

  skip() {
    const id = this.sitting.current.trace_id
    this.sitting.skip(this.parts.note.value)
    this.#acted(`Skipped ${id}`)
  }

  undo() {
    if (!this.sitting.steps.length) return
    const { review, skipped } = this.sitting.undo()
    if (review?.new_label) this.#added.delete(review.label)
    this.#acted(skipped ? "Back at the skipped trace" : `Took back ${review.label}`)
    this.#setNote(review?.note ?? "")
  }

  openNote() {
    this.parts.note.hidden = false
    this.parts.note.focus()
  }

  startSearch(text) {
    this.parts.search.value = text
    this.parts.search.focus()
    this.parts.search.oninput()
  }

  endSearch() {
    this.picker.clear()
    this.focus()
  }

  // With the focus on the conversation, the up, down and page keys scroll it.
  focus() {
    const target = this.sitting.current ? this.parts.reading : this.root
    target.focus({ preventScroll: true })
  }

  close() {
    this.#listening.abort()
    clearTimeout(this.#badgeTimer)
    this.sitting?.close()
    // The outbox goes on trying while the reviewer is on another page.
    this.outbox.onChange = this.outbox.onSaved = () => {}
  }

  draw() {
    const { parts, sitting } = this
    const working = !this.askingName
    parts.who.hidden = working
    parts.proven.hidden = true
    parts.progressRow.hidden = !(working && sitting.batch?.count.total)
    parts.desk.hidden = !(working && sitting.current)
    parts.ending.hidden = !(working && !sitting.current)
    drawTrouble(parts, this.outbox, sitting)
    if (!working) return
    drawProgress(parts, this.outbox, sitting)
    const conflicts = sitting.batch?.conflicts ?? null
    if (this.#conflicts !== null && conflicts !== this.#conflicts) this.#updateBadges(true)
    this.#conflicts = conflicts
    parts.undo.disabled = parts.undoLast.hidden = !sitting.steps.length
    parts.last.textContent = this.#lastAction
    if (sitting.current && sitting.current !== this.#drawn) this.#drawCard(sitting.current)
    this.#drawn = sitting.current
    if (!sitting.current) this.#drawEnding()
  }

  // The page counts conflicts and waiting decisions only when it reruns. A first label changes neither.
  #updateBadges(changed = false) {
    const { kind, include_labelled } = this.setup.queue
    if (!changed && !include_labelled && !["conflicts", "decisions"].includes(kind)) return
    clearTimeout(this.#badgeTimer)
    this.#badgeTimer = setTimeout(() => this.#recount(), BADGE_DELAY_MS)
  }

  #listen() {
    const { parts } = this
    const { signal } = this.#listening
    window.addEventListener("keydown", event => handleKey(event, this), { capture: true, signal })
    window.addEventListener("pagehide", () => this.outbox.sendAtOnce(), { signal })
    parts.who.onsubmit = event => {
      event.preventDefault()
      localStorage.setItem(REVIEWER_SLOT, parts.name.value.trim())
      this.#start(parts.name.value.trim())
    }
    parts.changeName.onclick = () => this.#askName()
    parts.accept.onclick = singleClick(() => this.accept())
    parts.skip.onclick = () => this.skip()
    parts.undo.onclick = parts.undoLast.onclick = () => this.undo()
    parts.stopHere.onclick = () => this.#leaveFor("onward")
    parts.addNote.onclick = () => this.openNote()
    parts.discard.onclick = () => this.outbox.discardRefused()
    parts.retry.onclick = () => {
      this.outbox.retry()
      this.sitting?.refresh()
    }
    parts.revisit.onclick = () => {
      this.sitting.revisit()
      this.draw()
    }
    // Else the next Enter would press the control again, and not accept the label.
    parts.readingControls.onclick = () => this.focus()
  }

  #askName() {
    this.askingName = true
    this.parts.name.value = this.sitting?.reviewer ?? ""
    this.draw()
    this.parts.name.focus()
  }

  #start(reviewer) {
    this.askingName = false
    if (reviewer !== this.sitting?.reviewer) {
      this.sitting?.close()
      this.sitting = new Sitting(this.setup, reviewer, this.outbox, () => this.draw())
      this.sitting.refresh()
    }
    this.draw()
    this.focus()
  }

  #acted(description) {
    this.#lastAction = description
    this.#typing = null
    this.draw()
    this.focus()
  }

  #setNote(text) {
    this.parts.note.value = text
    this.parts.note.hidden = !text
  }

  #drawCard(card) {
    const { parts } = this
    const first = !this.#drawn
    const listed = this.sitting.batch.labels
    for (const { name } of listed) this.#added.delete(name)
    this.picker.show([...listed, ...this.#added.values()], card)
    drawCard(parts, card, listed, this.setup)
    this.#setNote("")
    parts.accept.hidden = !this.suggestion
    parts.acceptText.textContent = `Accept ${this.suggestion}`
    this.#ended = false
    if (!first) return
    this.focus()
    // On a phone the page's title and pickers fill the first screen.
    if (parts.options.offsetLeft === parts.desk.offsetLeft) parts.progressRow.scrollIntoView()
  }

  #leaveFor(place) {
    this.#isLeaving = true
    this.tell("go", place)
  }

  // A rerun for the counts would cut short the one that a click started, and the click would be lost.
  #recount() {
    if (!this.#isLeaving) this.tell("ended", true)
  }

  #drawEnding() {
    const { parts } = this
    const ending = endingOf(this.sitting, this.outbox, this.setup)
    parts.endingTitle.textContent = ending.title
    parts.endingText.textContent = ending.text ?? ""
    parts.onward.hidden = !ending.onward
    parts.onward.textContent = ending.onward?.text ?? ""
    parts.onward.onclick = () => this.#leaveFor(ending.onward.place)
    parts.revisit.hidden = !ending.revisit
    parts.revisit.textContent = ending.revisit ?? ""
    // The counts on the rest of the page are out of date by now.
    if (ending.final && !this.#ended && this.sitting.steps.length) this.#recount()
    this.#ended = Boolean(ending.final)
  }
}

// Streamlit calls this again on every rerun; the desk lasts for as long as its queue is the same.
export default function ({ parentElement, data, setTriggerValue }) {
  const root = parentElement.querySelector(".review")
  const queue = JSON.stringify([data.queue, data.dealt])
  if (root.queue !== queue) {
    root.desk?.close()
    Object.assign(root, { queue, desk: new Desk(root, data, setTriggerValue) })
  }
  root.classList.toggle("in-sample", Boolean(data.queue.sample)) // A sample has a second row of controls.
  Object.assign(root.desk, { setup: data, tell: setTriggerValue })
  return () => {
    root.desk.close()
    root.queue = null
  }
}
