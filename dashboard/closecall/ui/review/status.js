// What the desk says about progress, failed saves and the end of a queue.

function drawProgress(parts, outbox, sitting) {
  if (!sitting.batch) return
  const { batch, skipped, waiting } = sitting
  const open = waiting + skipped + batch.conflicts
  // A settled conflict leaves its queue, and so does a trace that a filter wanted unlabelled.
  const done = Math.max(batch.count.total - open, sitting.steps.length - skipped - batch.conflicts)
  const total = done + open
  const words = [`${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${sitting.setup.done_word}`]
  if (skipped) words.push(`${skipped.toLocaleString("en")} skipped`)
  if (batch.conflicts) words.push(`${batch.conflicts.toLocaleString("en")} to settle`)
  parts.progressText.textContent = words.join(" · ")
  Object.assign(parts.progress, { max: total, value: done })
  const unsaved = outbox.failure || outbox.refused.length ? "Not saved" : "Saving…"
  parts.saveState.textContent = outbox.entries.length ? unsaved : sitting.steps.length ? "All saved" : ""
  parts.changeName.textContent = sitting.reviewer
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
    const first = `“${review.label}” for ${review.trace_id}`
    return `The server refused ${amount(outbox.refused.length, "review")}, starting with ${first}. ${refusal}`
  }
  return sitting?.failure ? `The next traces could not be loaded. ${sitting.failure}` : ""
}

function endingOf(sitting, outbox, setup) {
  const { batch, skipped, steps } = sitting
  if (!batch || sitting.waiting) return { title: "Loading traces…" }
  if (outbox.pending.length) return { title: "Saving your labels…" }
  if (sitting.loading) return { title: "Checking for more traces…" }
  const ending = (title, text, onward) => ({ title, text, onward, final: true })
  const sample = setup.queue.kind === "sample"
  if (batch.complete) return ending("The sample is complete", setup.finished, setup.onward)
  if (skipped) {
    const text = sample ? "The sample is incomplete until every trace in it has a label." : ""
    return ending(`${amount(skipped, "trace")} skipped`, text)
  }
  if (batch.conflicts) {
    const onward = { text: "Settle conflicts", place: "conflicts" }
    const title = `Reviewers differ on ${amount(batch.conflicts, "trace")}`
    return ending(title, "The sample is complete once each is settled.", onward)
  }
  if (sample) return ending("The sample is incomplete", "Some labels were not saved. Reload the page to give them again.")
  if (steps.length) return ending("You have reached the end of this queue", setup.finished, setup.onward)
  if (!batch.count.total) return ending("Nothing to review here", setup.empty)
  return ending("Every trace here has a label", "Switch on “Include labelled” to look at them again.", setup.onward)
}
