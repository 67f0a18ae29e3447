// What the desk says about progress, failed saves and the end of a queue.

// A sample's skips are stored, so they outlast a reload.
function skippedIn({ batch, skipped }) {
  return batch?.sample ? Math.max(batch.sample.holes - batch.conflicts, skipped) : skipped
}

function drawProgress(parts, outbox, sitting) {
  if (!sitting.batch) return
  const { batch, waiting } = sitting
  const skipped = skippedIn(sitting)
  const open = waiting + skipped + batch.reserved + (sitting.setup.queue.include_labelled ? 0 : batch.conflicts)
  // A settled conflict leaves its queue, and so does a trace that a filter wanted unlabelled.
  const done = Math.max(batch.count.total - open, sitting.steps.length - sitting.skipped, 0)
  const total = done + open
  const hasGoal = batch.sample && batch.sample.size === null
  const words = [`${done.toLocaleString("en")}${hasGoal ? "" : ` of ${total.toLocaleString("en")}`} ${sitting.setup.done_word}`]
  if (skipped) words.push(`${skipped.toLocaleString("en")} skipped`)
  if (batch.conflicts) words.push(`${batch.conflicts.toLocaleString("en")} to settle`)
  parts.progressText.textContent = words.join(" · ")
  Object.assign(parts.progress, { max: total, value: done })
  parts.proven.hidden = !(hasGoal && sitting.current)
  parts.provenText.textContent = batch.sample?.summary ?? ""
  parts.stopHere.hidden = !sitting.setup.onward || (batch.sample?.floor ?? batch.sample?.better ?? null) === null
  parts.stopHere.textContent = sitting.setup.onward?.text ?? ""
  const unsaved = outbox.failure || outbox.refused.length ? "Not saved" : "Saving…"
  parts.saveState.textContent = outbox.entries.length ? unsaved : sitting.steps.length ? "All saved" : ""
  parts.changeName.textContent = sitting.reviewer
  parts.changeName.disabled = Boolean(sitting.setup.reviewer)
}

function drawTrouble(parts, outbox, sitting) {
  const text = troubleOf(outbox, sitting)
  parts.trouble.hidden = !text
  if (parts.troubleText.textContent !== text) parts.troubleText.textContent = text
  parts.discard.hidden = Boolean(outbox.failure) || !outbox.refused.length
}

function troubleOf(outbox, sitting) {
  if (outbox.failure) {
    const unsaved = amount(outbox.pending.length, "review")
    return `${unsaved} not saved yet. ${outbox.failure} This browser keeps your work and tries again.`
  }
  if (outbox.refused.length) {
    const { review, refusal } = outbox.refused[0]
    const first = `${review.skip ? "a skip" : `“${review.label}”`} for ${review.trace_id}`
    return `The server refused ${amount(outbox.refused.length, "review")}, starting with ${first}. ${refusal}`
  }
  return sitting?.failure ? `The next traces could not be loaded. ${sitting.failure}` : ""
}

function endingOf(sitting, outbox, setup) {
  const { batch, steps } = sitting
  const skipped = skippedIn(sitting)
  if (!batch || sitting.waiting) return { title: "Loading traces…" }
  if (outbox.pending.length) return { title: "Saving your labels…" }
  if (sitting.loading || (batch.sample?.state === "open" && !sitting.sawAllSaved)) return { title: "Checking for more traces…" }
  const own = setup.queue.include_labelled && !steps.length && batch.count.total ? "Go through your own labels" : null
  const revisit = skipped ? "Go through the skipped traces" : own
  const ending = (title, text, onward) => ({ title, text, onward, revisit, final: true })
  const { sample } = batch
  if (sample) {
    const settle = batch.conflicts && { text: "Settle conflicts", place: "conflicts" }
    if (batch.reserved) return ending("The rest is out with others", `${amount(batch.reserved, "trace")} must come back first. “Give out” shows who has them.`, settle || null)
    if (sample.kind === "watch") return ending("Nothing to label yet", sample.summary, settle || setup.onward)
    if (sample.state === "open") return ending("The sample is not finished", "Some labels were not saved. Reload the page to give them again.")
    const titles = { done: "The sample is done", waiting: "Nearly there", hopeless: "More labels are unlikely to help", closed: "Nothing more to label" }
    return ending(titles[sample.state], sample.summary, settle || setup.onward)
  }
  if (skipped) return ending(`${amount(skipped, "trace")} skipped`, "")
  if (steps.length) return ending("You have reached the end of this queue", setup.finished, setup.onward)
  if (!batch.count.total) return ending("Nothing to review here", setup.empty)
  if (setup.queue.sample) return ending("You have labelled every trace here", setup.finished)
  if (own) return ending("You have labelled every trace here", "", setup.onward)
  return ending("Every trace here has a label", "Switch on “Include labelled” to look at them again.", setup.onward)
}
