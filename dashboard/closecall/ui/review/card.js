// One trace: its conversation, what the classifiers said, and the labels that it was given before.

const utcTime = moment => `${moment.slice(0, 16).replace("T", " ")} UTC`

const SCREENFUL = 20
const REST_AFTER_MS = 80

// Laying out 150 labels or 60 messages would delay the next trace, so what is out of sight follows.
function fillTopFirst(box, items, draw) {
  const drawLater = (item, place) => draw(item, SCREENFUL + place)
  clearTimeout(box.restTimer)
  box.replaceChildren(...items.slice(0, SCREENFUL).map(draw))
  box.restTimer = setTimeout(() => box.append(...items.slice(SCREENFUL).map(drawLater)), REST_AFTER_MS)
}

function drawCard(parts, card, labels, setup) {
  const facts = [
    card.dataset !== "default" && card.dataset,
    card.timestamp && utcTime(card.timestamp),
    ...conversationFacts(card.messages),
  ]
  parts.traceId.textContent = parts.traceId.title = card.trace_id
  parts.traceFacts.textContent = facts.filter(Boolean).join(" · ")

  const conversation = drawConversation(card.messages)
  const goToEnd = () => (parts.reading.scrollTop = parts.reading.scrollHeight)
  const isLong = card.messages.length >= LONG_CONVERSATION
  parts.readingControls.replaceChildren(...(isLong ? conversationControls(conversation, goToEnd) : []))
  fillTopFirst(conversation, [...conversation.childNodes], node => node)
  parts.reading.replaceChildren(conversation)
  if (!card.messages.length) {
    parts.reading.append(el("p", "muted", "Look it up by its id, or import a trace file with the same ids."))
  }
  const fields = Object.keys(card.metadata)
  if (fields.length) {
    const values = el("pre", "", JSON.stringify(card.metadata, null, 2))
    parts.reading.append(folded("", "Metadata", fields.join(", "), values))
  }
  parts.reading.scrollTop = 0

  const colors = new Map(labels.map(label => [label.name, label.color]))
  parts.context.replaceChildren(...card.answers.map(answer => drawAnswer(answer, colors)))
  if (card.sent) parts.context.prepend(drawSent(card.sent))
  if (setup.prompt) parts.context.prepend(el("p", "prompt", setup.prompt))
  if (setup.hint) parts.context.append(el("p", "muted small", setup.hint))
  if (card.history.length) parts.context.append(el("div", "small", ...card.history.map(drawGiven)))
  parts.context.hidden = !parts.context.children.length
}

function drawSent({ why, since, blind }) {
  const minutes = Math.max(Math.round((Date.now() - Date.parse(since)) / 60_000), 1)
  const [size, unit] = minutes >= 2880 ? [1440, "day"] : minutes >= 120 ? [60, "hour"] : [1, "minute"]
  const age = el("strong", "", `Waiting for ${amount(Math.round(minutes / size), unit)}. `)
  age.title = `Since ${utcTime(since)}`
  return el("p", "small", age, why, blind && " The model’s answer is hidden, so that it cannot sway you.")
}

function drawAnswer(answer, colors) {
  const ranked = Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1])
  const shares = ranked.map(([label, p]) => ({ label, p, color: colors.get(label) }))
  shares.forEach((share, at) => {
    // As in drawing.distribution_data: there may be more labels than colours.
    if (at && share.color === shares[at - 1].color) share.color = `color-mix(in srgb, ${share.color} 45%, white)`
  })
  const rest = 1 - shares.reduce((sum, share) => sum + share.p, 0)
  const name = ranked.some(([label]) => label.toLowerCase() === "other") ? "the rest" : "other"
  if (rest > 0.015) shares.push({ label: name, p: rest, color: "var(--st-gray-color)", rest: true })
  const said = el(
    "div",
    "said",
    el("span", "muted", `${answer.classifier}@${answer.version}`),
    el("strong", "", answer.choice ?? verdictWithoutLabel(answer)),
    answer.answered_by && el("span", "tag", `answered by ${answer.answered_by}`),
    answer.expected !== null && el("span", "tag", `expected: ${answer.expected}`),
    answer.confidence !== null && el("span", "sureness muted", `confidence ${roundedDown(answer.confidence)}`),
  )
  const words = answer.error ?? answer.reason
  const unread = [
    answer.turns_omitted && `${amount(answer.turns_omitted, "turn")} left out`,
    answer.turns_cut && `${amount(answer.turns_cut, "turn")} cut short`,
  ].filter(Boolean)
  return el(
    "div",
    "answer",
    said,
    ranked.length > 0 && drawStack(shares),
    unread.length > 0 && el("p", "muted small", `The model did not read it all: ${unread.join(", ")}.`),
    words && el("p", "reason small", words),
  )
}

function verdictWithoutLabel(answer) {
  if (answer.error !== null) return "gave an error"
  return answer.score === null ? "found no label that fits" : `score ${answer.score.toFixed(2)}`
}

function drawGiven(given) {
  const manner = given.source === "settled" ? " (settled)" : given.blind ? " (model’s answer hidden)" : ""
  const row = el(
    "p",
    given.stands ? "" : given.earlier_text ? "for an earlier text" : "replaced",
    `${given.reviewer ?? "Imported"}${manner}: `,
    el("strong", "", given.label ?? "withdrawn"),
    given.note && ` “${given.note}”`,
  )
  row.title = utcTime(given.created_at)
  return row
}
