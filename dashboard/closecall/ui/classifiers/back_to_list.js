// Streamlit keeps the query when the link to the open page is chosen, so the top bar would never lead back to the list.
export default function () {
  function onClick(event) {
    const link = event.target.closest?.("a[data-testid*=Nav]");
    const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
    if (link?.pathname !== location.pathname || !location.search || opensElsewhere) return;
    // After Streamlit's own handler, which closes the menu.
    setTimeout(() => {
      history.pushState({}, "", location.pathname);
      dispatchEvent(new PopStateEvent("popstate"));
    });
  }
  addEventListener("click", onClick, true);
  return () => removeEventListener("click", onClick, true);
}
