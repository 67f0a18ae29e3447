// Reviews on their way to the server. Each is written to localStorage before it is sent and
// removed only when the server has answered for it, so a reload or a closed tab loses nothing.

const SAVE_URL = "/api/reviews"
const REQUEST_TIMEOUT_MS = 15_000
const RETRY_DELAYS_MS = [500, 1000, 2000, 5000]
const REVIEWS_PER_REQUEST = 100
// Browsers refuse a request that should outlive its page when the body is over 64 KiB.
const KEEPALIVE_BYTES = 60_000

async function postJson(url, payload) {
  const body = new Blob([JSON.stringify(payload)], { type: "application/json" })
  const keepalive = url === SAVE_URL && body.size < KEEPALIVE_BYTES
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS)
  const response = await fetch(url, { method: "POST", body, keepalive, signal }).catch(() => {
    throw new Error("The server did not answer.")
  })
  if (response.ok) return response.json()
  if (response.status === 401) throw new Error("You are signed out. Reload the page to sign in.")
  const reply = await response.json().catch(() => null)
  throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`, { cause: response.status })
}

// crypto.randomUUID exists only on HTTPS and localhost.
function newRequestId() {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), part => part.toString(36)).join("-")
}

class Outbox {
  entries = [] // {slot, review, refusal}, oldest first.
  failure = null
  #failures = 0
  #sending = false
  #timer = null
  #singly = false
  #stamp = 0

  // Two databases may be served from one address in turn, so each has its own slots.
  constructor(database, onChange, onSaved) {
    this.prefix = `closecall.outbox.${database}.`
    this.onChange = onChange
    this.onSaved = onSaved
    const slots = Object.keys(localStorage).filter(slot => slot.startsWith(this.prefix))
    this.entries = slots.sort().map(slot => ({ slot, review: JSON.parse(localStorage.getItem(slot)) }))
  }

  get pending() {
    return this.entries.filter(entry => !entry.refusal)
  }

  get refused() {
    return this.entries.filter(entry => entry.refusal)
  }

  add(review) {
    // A slot for each review, so that two tabs never overwrite each other's.
    this.#stamp = Math.max(Date.now(), this.#stamp + 1)
    const slot = `${this.prefix}${this.#stamp}.${review.request_id}`
    localStorage.setItem(slot, JSON.stringify(review))
    this.entries.push({ slot, review })
    if (!this.failure) this.send()
  }

  // One request at a time keeps the reviews in order, however slow the server is.
  async send() {
    const batch = this.pending.slice(0, this.#singly ? 1 : REVIEWS_PER_REQUEST)
    if (this.#sending || !batch.length) return
    clearTimeout(this.#timer)
    this.#sending = true
    try {
      const { rejected } = await this.#post(batch)
      for (const { index, reason } of rejected) batch[index].refusal = reason
      this.#forget(batch.filter(entry => !entry.refusal))
      this.failure = null
      this.#failures = 0
    } catch (error) {
      this.#failed(batch, error)
    }
    this.#sending = false
    this.onChange()
    if (this.failure) return
    if (this.pending.length) this.send()
    else this.onSaved()
  }

  // For a page that is going away and cannot wait its turn. The server ignores repeats.
  sendAtOnce() {
    if (this.pending.length) this.#post(this.pending.slice(0, REVIEWS_PER_REQUEST)).catch(() => {})
  }

  retry() {
    for (const entry of this.entries) entry.refusal = null
    this.send()
  }

  discardRefused() {
    this.#forget(this.refused)
    this.onChange()
  }

  #failed(batch, error) {
    // One malformed or forbidden review spoils its whole request, so it is singled out and the rest go through.
    const malformed = error.cause === 422 || error.cause === 403
    this.failure = malformed ? null : error.message
    if (malformed && batch.length === 1) batch[0].refusal = error.message
    else if (malformed) this.#singly = true
    else this.#timer = setTimeout(() => this.send(), RETRY_DELAYS_MS[this.#failures++] ?? RETRY_DELAYS_MS.at(-1))
  }

  #post(batch) {
    return postJson(SAVE_URL, { reviews: batch.map(entry => entry.review) })
  }

  #forget(entries) {
    for (const { slot } of entries) localStorage.removeItem(slot)
    this.entries = this.entries.filter(entry => !entries.includes(entry))
  }
}
