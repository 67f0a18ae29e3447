// Streamlit would only say that it cannot connect, so a tab whose cookie has ended is sent to the sign-in form.
export default function ({ parentElement }) {
  async function check() {
    const reply = await fetch("/signed-in", { cache: "no-store" }).catch(() => null);
    if (reply?.status === 401) location.reload();
    if (!reply?.ok) return;
    const isSignedIn = await reply.json();
    parentElement.querySelector("form").hidden = !isSignedIn;
    document.body.classList.toggle("signed-in", isSignedIn);
  }
  clearInterval(window.signedInTimer);
  window.signedInTimer = setInterval(check, 3000);
  check();
}
