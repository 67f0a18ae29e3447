// Streamlit would only say that it cannot connect, so a tab is reloaded when its cookie ends or its role changes.
export default function ({ parentElement }) {
  async function check() {
    const reply = await fetch("/signed-in", { cache: "no-store" }).catch(() => null);
    if (reply?.status === 401) location.reload();
    if (!reply?.ok) return;
    const { name, role, has_cookie } = await reply.json();
    window.signedInAs ??= `${role} ${name}`;
    if (window.signedInAs !== `${role} ${name}`) location.reload();
    parentElement.querySelector("form").hidden = !has_cookie;
    parentElement.querySelector("button").title = name ? `Signed in as ${name}, with the role ${role}` : "";
    document.body.classList.toggle("signed-in", has_cookie);
  }
  clearInterval(window.signedInTimer);
  window.signedInTimer = setInterval(check, 3000);
  check();
}
