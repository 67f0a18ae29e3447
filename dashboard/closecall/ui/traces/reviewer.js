// Shares the reviewer's name with Review, which keeps it in this browser.
export default function ({ data, setStateValue }) {
  if (data) localStorage.setItem("closecall.reviewer", data);
  else if (localStorage.getItem("closecall.reviewer")) setStateValue("name", localStorage.getItem("closecall.reviewer"));
}
