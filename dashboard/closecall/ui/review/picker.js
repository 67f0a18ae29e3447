// The list of labels: numbered keys, definitions, type-ahead, and adding a label.

const DIGITS = "123456789"

// The second half of a double click would land on the next trace.
const singleClick = act => event => event.detail > 1 || act(event)

const foldName = text => text.toLowerCase().replace(/[\s_-]+/g, " ").trim()

// Lower is better; undefined is no match.
function matchRank(label, query) {
  const name = foldName(label.name)
  const words = query.split(" ")
  const tests = [
    name === query,
    name.startsWith(query),
    words.every(word => ` ${name}`.includes(` ${word}`)),
    words.every(word => name.includes(word)),
    foldName(label.description ?? "").includes(query),
  ]
  return tests.includes(true) ? tests.indexOf(true) : undefined
}

// A chosen label leads, also when its classifier reports no probabilities. In a conflict there are
// no answers, and the labels in dispute lead.
function likelihoods({ answers, history }) {
  const sums = new Map(history.filter(given => given.stands).map(given => [given.label, 0.5]))
  for (const { probabilities, choice } of answers) {
    for (const [label, weight] of [...Object.entries(probabilities), [choice, 1]]) {
      sums.set(label, (sums.get(label) ?? 0) + weight)
    }
  }
  return sums
}

class Picker {
  #labels = []
  #probabilities = new Map()
  #digits = []
  #shown = []
  #active = -1

  constructor(search, list, mayAdd, sides, onPick) {
    Object.assign(this, { search, list, mayAdd, onPick, sides: new Map(Object.entries(sides)) })
    search.placeholder = mayAdd ? "Type to find or add a label" : "Type to find a label"
    search.oninput = () => this.#draw()
    list.onclick = singleClick(event => {
      this.#pick(this.#shown[event.target.closest("[data-place]")?.dataset.place])
    })
  }

  // A few labels keep their keys from trace to trace. Among many, the likeliest get the keys.
  show(labels, card) {
    const { answers } = card
    const likelihood = likelihoods(card)
    this.#probabilities = new Map(answers.length === 1 ? Object.entries(answers[0].probabilities) : [])
    const likelier = (a, b) => (likelihood.get(b.name) ?? 0) - (likelihood.get(a.name) ?? 0)
    this.#labels = labels.length > DIGITS.length ? labels.toSorted(likelier) : labels
    // Levels that are called 0 to 3 are not put on the keys 1 to 4.
    const named = labels.every(label => /^\d$/.test(label.name))
    // A digit that begins a label's name starts a search.
    const free = [...DIGITS].map(digit => (labels.some(label => label.name.startsWith(digit)) ? null : digit))
    this.#digits = named ? this.#labels.map(label => label.name) : free.slice(0, labels.length)
    this.clear()
  }

  clear() {
    this.search.value = ""
    this.#draw()
  }

  hasDigit(key) {
    return this.#digits.includes(key)
  }

  pickDigit(digit) {
    this.#pick(this.#labels[this.#digits.indexOf(digit)])
  }

  pickActive() {
    this.#pick(this.#shown[this.#active])
  }

  move(step) {
    this.#activate(Math.min(Math.max(this.#active + step, 0), this.#shown.length - 1))
    this.list.children[this.#active]?.scrollIntoView({ block: "nearest" })
  }

  #pick(label) {
    if (label) this.onPick(label.name, label.is_new)
  }

  #draw() {
    const typed = this.search.value.trim()
    const query = this.sides.get(foldName(typed)) ?? foldName(typed) // For a noul, "no" finds false.
    const ranked = this.#labels
      .map(label => ({ label, rank: typed ? matchRank(label, query) : 0 }))
      .filter(match => match.rank !== undefined)
      .sort((a, b) => a.rank - b.rank)
    this.#shown = ranked.map(match => match.label)
    if (typed && this.mayAdd && ranked[0]?.rank !== 0) this.#shown.push({ name: typed, is_new: true, offer: true })
    fillTopFirst(this.list, this.#shown, (label, place) => this.#row(label, place, !typed))
    if (!this.#shown.length) this.list.append(el("p", "muted", "No label matches."))
    this.list.scrollTop = 0
    // A new label is never the default, or every typo would become one.
    this.#activate(typed && ranked.length ? 0 : -1)
  }

  #row(label, place, numbered) {
    const row = el("div", "option")
    Object.assign(row, { id: `option-${place}`, role: "option" })
    row.dataset.place = place
    const key = numbered && this.#digits[place] ? el("kbd", "", this.#digits[place]) : el("span", "")
    const name = label.offer ? [`Add the label “${label.name}”`] : [swatch(label.color), label.name]
    const description = label.offer ? "Choose it with ↓ and Enter, or click." : label.description
    const probability = this.#probabilities.get(label.name)
    row.append(key, el("span", "option-name", ...name))
    if (probability) row.append(el("span", "number muted", percent(probability)))
    if (description) row.append(Object.assign(el("span", "option-description", description), { title: description }))
    return row
  }

  #activate(place) {
    this.list.querySelector("[aria-selected]")?.removeAttribute("aria-selected")
    this.#active = place
    this.list.children[place]?.setAttribute("aria-selected", "true")
    this.search.setAttribute("aria-activedescendant", place < 0 ? "" : `option-${place}`)
  }
}
