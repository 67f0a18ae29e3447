// Streamlit follows the browser's history, so this opens another page without loading it afresh.
export default function ({ data, parentElement }) {
  if (parentElement.followed) return;
  parentElement.followed = true;
  history.pushState({}, "", new URL(data.to, location.href));
  dispatchEvent(new PopStateEvent("popstate"));
}
