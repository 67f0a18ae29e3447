// One person's pass through one queue. The next traces are already in the browser, so a key
// press never waits for the server, and the trace on screen changes only when the reviewer acts.

const QUEUE_URL = "/api/reviews/queue"
const REFILL_BELOW = 45
// How old the view of other reviewers' work may get while this one is labelling.
const REFRESH_AFTER_MS = 2000
const QUEUE_RETRY_MS = 3000

class Sitting {
  cards = [] // The first is on screen.
  steps = [] // {card, review}, oldest first. A skip has `skipped` set, and a review only if it is stored.
  batch = null // The server's last answer.
  sawAllSaved = false // No label was on its way when that was asked for.
  waiting = 0
  failure = null
  #undone = new WeakSet()
  loading = false
  #again = false
  #revisit = false
  #staleAt = 0
  #timer = null
  #closed = false

  constructor(setup, reviewer, outbox, onChange) {
    Object.assign(this, { setup, reviewer, outbox, onChange })
  }

  get current() {
    return this.cards[0]
  }

  get skipped() {
    return this.steps.filter(step => step.skipped).length
  }

  label(label, note, isNew) {
    this.#advance({ card: this.current, review: this.#save({ label, new_label: isNew }, note) })
  }

  // A sample must know of a skip, since the traces that people skip are the hard ones.
  skip(note) {
    const review = this.setup.queue.sample || note.trim() ? this.#save({ skip: true }, note.trim()) : null
    this.#advance({ card: this.current, review, skipped: true })
  }

  #save(said, note) {
    const card = this.current
    const review = {
      trace_id: card.trace_id,
      trace_key: card.key,
      dataset: card.dataset,
      question: this.setup.question,
      reviewer: this.reviewer,
      source: this.setup.source,
      sample: this.setup.queue.sample,
      blind: Boolean(card.sent?.blind),
      request_id: newRequestId(),
      note: note || null,
      ...said,
    }
    this.outbox.add(review)
    return review
  }

  undo() {
    const step = this.steps.pop()
    if (step.review) this.outbox.add({ ...step.review, undo: true })
    this.cards.unshift(step.card)
    this.#undone.add(step.card)
    this.waiting += 1
    return step
  }

  // Skipped traces come again or, if there are none, those that this reviewer labelled before.
  revisit() {
    this.waiting += 1
    this.#revisit = true
    this.steps = this.steps.filter(step => !step.skipped)
    this.refresh()
  }

  async refresh() {
    if (this.#closed) return
    this.#again = this.loading
    if (this.loading) return
    clearTimeout(this.#timer)
    this.loading = true
    const askedAt = performance.now()
    const [held, passed, allSaved] = [[...this.cards], this.#passed(), !this.outbox.pending.length]
    try {
      const request = { queue: this.setup.queue, reviewer: this.reviewer, passed: [...passed], revisit: this.#revisit }
      this.#take(await postJson(QUEUE_URL, { ...request, held: held.map(card => card.key) }), held, passed)
      this.sawAllSaved = allSaved
      this.failure = null
    } catch (error) {
      this.failure = error.message
      this.#timer = setTimeout(() => this.refresh(), QUEUE_RETRY_MS)
    }
    this.loading = false
    // A queue that is slow to work out is asked for less often.
    this.#staleAt = askedAt + Math.max(REFRESH_AFTER_MS, 10 * (performance.now() - askedAt))
    if (this.#closed) return
    this.onChange()
    if (this.#again) this.refresh()
  }

  close() {
    this.#closed = true
    clearTimeout(this.#timer)
  }

  #advance(step) {
    this.steps.push(step)
    this.cards.shift()
    this.waiting = Math.max(this.waiting - 1, this.cards.length)
    const low = this.cards.length < Math.min(REFILL_BELOW, this.waiting)
    if (low || !this.current || performance.now() > this.#staleAt) this.refresh()
  }

  // Reviews left unsaved by an earlier visit count too, or their traces would be asked again.
  #passed() {
    const unsaved = this.outbox.pending.map(entry => entry.review)
    const undone = new Set(unsaved.filter(review => review.undo).map(review => review.request_id))
    const standing = unsaved.filter(
      review => review.question === this.setup.question && !undone.has(review.request_id),
    )
    return new Set([...this.steps.map(step => step.card.key), ...standing.map(review => review.trace_key)])
  }

  // The reviewer has moved on while the request was out, so its answer is brought up to date.
  #take(batch, held, passedThen) {
    const known = new Map([...held, ...batch.cards].map(card => [card.key, card]))
    const passed = this.#passed()
    // The server may not have heard of an undo yet.
    const kept = this.cards.filter(card => card === this.current || this.#undone.has(card))
    const next = batch.order.filter(key => known.has(key) && !passed.has(key))
    const cards = [...kept, ...next.map(key => known.get(key))]
    this.cards = [...new Map(cards.map(card => [card.key, card])).values()]
    this.waiting = Math.max(batch.count.waiting - (passed.size - passedThen.size), this.cards.length)
    this.batch = batch
    if (!this.current && batch.order.length) this.#again = true
  }
}
