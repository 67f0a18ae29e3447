// The floor slider. It holds every floor's figures and marks, so they follow a drag with no round trip.

const REST_MS = 100; // Moves closer than this ask the server for the table once.

// `marks` gives, by a chart's name, where its first shape belongs. The shape is slid there until the server's
// chart arrives, since Plotly.relayout draws a whole chart again, at 30 ms each.
function moveMarks(marks) {
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    const place = marks[chart.layout?.meta?.clicks];
    const shape = place && chart.querySelector('.shapelayer path[data-index="0"]');
    if (!shape) continue;
    const [drawn, { xaxis, yaxis }] = [chart.layout.shapes[0], chart._fullLayout];
    const shift = (axis, name) => (name in place ? axis.l2p(place[name]) - axis.l2p(drawn[name]) : 0);
    shape.setAttribute("transform", `translate(${shift(xaxis, "xanchor") + shift(xaxis, "x0")} ${shift(yaxis, "yanchor")})`);
  }
}

function mount(root) {
  const part = (id) => root.querySelector(`#${id}`);
  const slider = part("slider");
  const step = () => Math.round(slider.value * 100);
  const tiles = root.data.figures.map(({ name, meaning }, figure) => {
    const help = Object.assign(el("span", "help", "?"), { tabIndex: 0, role: "img", ariaLabel: meaning });
    const [value, link] = [el("div", "value"), el("button", "link")];
    link.onclick = () => root.tell("open", { figure, step: step() });
    part("tiles").append(el("div", "tile", name, help, el("div", "meaning", meaning), value, link));
    return [value, link];
  });
  root.told = new Set();
  root.draw = () => {
    const { scale, inForce, maySet, effects } = root.data;
    slider.style.setProperty("--filled", `${step()}%`);
    part("scale").textContent = scale;
    part("floor").textContent = Number(slider.value).toFixed(2);
    part("store").textContent = `Set ${slider.value} by hand`;
    part("store").hidden = !maySet;
    part("store").disabled = Number(slider.value) === inForce;
    tiles.forEach((nodes, figure) => nodes.forEach((node, at) => (node.textContent = effects[step()][figure][at])));
  };
  slider.oninput = () => {
    root.draw();
    moveMarks(root.data.marks[step()]);
  };
  slider.onchange = () => {
    clearTimeout(root.resting);
    root.resting = setTimeout(() => {
      root.told.add(step());
      root.tell("step", step());
    }, REST_MS);
  };
  part("store").onclick = () => root.tell("store", step());
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".root");
  const slider = root.querySelector("#slider");
  const before = root.data?.step;
  Object.assign(root, { data, tell: setTriggerValue });
  if (!root.draw) mount(root);
  // A late echo of an earlier move must not pull the slider back.
  if (data.step !== before && !root.told.has(data.step)) slider.value = data.step / 100;
  if (data.step === Math.round(slider.value * 100)) root.told.clear();
  root.draw();
}
