"""Times from an input to the painted frame, taken by the browser's own clock."""

from collections.abc import Callable

from playwright.sync_api import Page

from support.serving import click_top_bar

# `painted` resolves to the time of the first frame from which the page stays complete for a while.
_WATCHER = """
const heading = () => document.querySelector("[data-testid=stMain] h1")?.textContent
const noteInput = event => Object.assign(window, { actedAt: event.timeStamp, hasRun: false, actedOn: heading() })
for (const name of ["pointerdown", "keydown"]) addEventListener(name, noteInput, true)
new MutationObserver(changes => {
  if (changes.some(change => change.oldValue === "running")) window.hasRun = true
}).observe(document, { subtree: true, attributeFilter: ["data-test-script-state"], attributeOldValue: true })

const all = selector => [...document.querySelectorAll(selector)]
const inComponents = selector =>
  all("[data-testid=stBidiComponentIsolated]").map(host => host.shadowRoot?.querySelector(selector)).find(Boolean)
const afterFrame = () => new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))
const isComplete = (title, part) =>
  (window.hasRun || window.actedOn !== title)
  && all("[data-testid=stApp][data-test-script-state=notRunning]").length
  && heading() === title
  && !all("[data-testid=stSkeleton], [data-testid=stAppSkeleton], [data-stale=true]").length
  && all("[data-testid=stPlotlyChart]").every(chart => chart.querySelector(".main-svg"))
  && (!part || inComponents(part))

window.painted = async ([title, part]) => {
  const giveUpAt = performance.now() + 120000
  for (let since, now; (now = await afterFrame()) < giveUpAt; ) {
    since = isComplete(title, part) ? since ?? now : undefined
    if (now - since > 300) return since
  }
  throw new Error(`${title} was never complete: ${document.body.innerText.slice(0, 500)}`)
}

// `delays` gets the time from each input to the frame that shows this element's new text.
window.watchChanges = selector => {
  const delays = (window.delays = [])
  const node = inComponents(selector)
  let shown = node.textContent
  new MutationObserver(async () => {
    if (shown === (shown = node.textContent)) return
    const from = actedAt
    delays.push((await afterFrame()) - from)
  }).observe(node, { childList: true })
}
"""
# What a page's own component must have drawn, too.
_PARTS = {"Results": "tbody tr", "Review": "#trace-id:not(:empty)", "Calibrate": ".tile"}


def open_page(page: Page, url: str) -> float:
    """Loads Overview, and gives the time of day at which it was painted."""
    page.add_init_script(_WATCHER + 'localStorage.setItem("closecall.reviewer", "bench")')
    page.goto(url, wait_until="commit")
    page.wait_for_function("window.painted !== undefined")
    return page.evaluate("async () => await painted(['Overview']) + performance.timeOrigin") / 1e3


def seconds_to_paint(page: Page, title: str, act: Callable[[], object]) -> float:
    """From the press of the mouse in `act` until the page with this title is complete."""
    act()
    return page.evaluate("async wanted => await painted(wanted) - actedAt", [title, _PARTS.get(title)]) / 1e3


def go_to(page: Page, title: str) -> float:
    return seconds_to_paint(page, title, lambda: click_top_bar(page, title))
