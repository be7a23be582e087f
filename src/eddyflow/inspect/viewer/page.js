// Drawing and interaction. Whatever comes from the graph goes into the page through textContent alone.

const FIRST_VIEW = 30, MAX_LISTED = 50;  // Items.
const [canvas, scene, panel, search] = ["canvas", "scene", "panel", "search"].map(id => document.getElementById(id));
const view = { x: 0, y: 0, scale: 1 };
let selected = null, dragged = false;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// The point on an item's top or bottom that is nearest to a bend.
function attached(item, bend) {
  const margin = Math.min(item.width / 3, 24);
  return { x: Math.min(Math.max(bend.x, item.x + margin), item.x + item.width - margin),
           y: item.y + (bend.y > item.y ? item.height : 0) };
}

function curve({ from, to, kind, route }) {
  const bends = route.points.slice(1, -1);
  if (kind === "next") bends.reverse();
  const points = [attached(from, bends[0]), ...bends, attached(to, bends.at(-1))];
  return points.map(({ x, y }, at) => {
    const last = points[at - 1], middle = last && (last.y + y) / 2;
    return last ? `C${last.x} ${middle} ${x} ${middle} ${x} ${y}` : `M${x} ${y}`;
  }).join("");
}

function drawInside(parent, box) {
  const group = add(parent, "g", { transform: `translate(${origin(box)})` }), { members, links } = box.inside;
  for (const each of links) add(group, "path", { class: `edge ${each.kind}`, d: curve(each) });
  for (const each of links) add(group, "text", { class: "shape small middle", x: each.route.x, y: each.route.y }, linkLabel(each));
  for (const member of members) drawItem(group, member);
}

function drawItem(parent, item) {
  const { width, height } = item, [first, second] = captions(item);
  const group = item.element = add(parent, "g", {
    class: `item ${item.kind}${item.open ? " open" : ""}${item === selected ? " selected" : ""}`,
    transform: `translate(${item.x} ${item.y})`, tabindex: 0, role: "button", "aria-label": item.label ?? second });
  if (item.children.length) group.setAttribute("aria-expanded", item.open);
  let handle = add(group, "rect", { class: "frame", width, height, rx: item.children.length ? 4 : 9 });
  if (item.open) {
    handle = add(group, "rect", { class: "bar", width, height: BAR });
    add(add(group, "text", { x: PADDING, y: BAR / 2 }, first), "tspan", { dx: 8, "font-size": 10, fill: "#52606d" }, second);
    drawInside(group, item);
  } else {
    add(group, "text", { class: "middle", x: width / 2, y: 12 }, first);
    add(group, "text", { class: "middle small", x: width / 2, y: height - 9.5 }, second);
  }
  add(handle, "title", {}, item.name ?? item.label ?? item.target.name);
  handle.onclick = () => dragged || activate(item);
  group.onkeydown = event => event.key === "Enter" && event.target === group && activate(item);
}

function redraw() {
  scene.replaceChildren();
  if (!root.children.length) return;
  measure(root);
  drawInside(scene, root);
}

function look(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

// With `smallest`, a graph too large to read whole is shown from its top.
function fit(smallest = 0) {
  if (!root.children.length) return;
  const { width, height } = canvas.getBoundingClientRect();
  const scale = Math.max(Math.min(width / root.width, height / root.height, 1.25), smallest);
  look((width - root.width * scale) / 2, Math.max((height - root.height * scale) / 2, 0), scale);
}

function activate(item) {
  if (item.kind === "port") return reveal(item.target);
  const [x, y] = position(item), middle = x + item.width / 2;
  if (item.children.length) setOpen(item, !item.open);
  if (item.type && !item.children.length || item.open && item.type && !panel.hidden) describe(item);
  redraw();
  // The item stays under the pointer, though all around it moves.
  const [newX, newY] = position(item);
  look(view.x + (middle - newX - item.width / 2) * view.scale, view.y + (y - newY) * view.scale);
  item.element.focus({ preventScroll: true });
}

function reveal(item) {
  for (let box = item.parent; box; box = box.parent) setOpen(box, true);
  describe(item);
  redraw();
  const [x, y] = position(item), { width, height } = canvas.getBoundingClientRect(), scale = Math.max(view.scale, 1);
  look(width / 2 - (x + item.width / 2) * scale, height / 2 - (y + BAR) * scale, scale);
}

function list(heading, found) {
  const distinct = [...new Set(found)];
  add(panel, "h2", {}, `${heading} (${distinct.length})`);
  for (const item of distinct.slice(0, MAX_LISTED)) add(panel, "button", {}, item.name).onclick = () => reveal(item);
  if (distinct.length > MAX_LISTED) add(panel, "p", {}, `and ${distinct.length - MAX_LISTED} more`);
}

function describe(item) {
  selected = item;
  panel.replaceChildren();
  panel.hidden = false;
  add(panel, "h2", {}, item.name);
  for (const [key, value] of [["type", item.type], ...item.facts]) add(add(panel, "p"), "span", {}, key).after(value);
  list("Inputs", item.sources);
  list("Used by", item.users);
}

search.oninput = () => {
  const wanted = search.value.toLowerCase();
  panel.replaceChildren();
  panel.hidden = !wanted;
  list("Found", items.filter(item => item.type && `${item.name} ${item.type} ${item.facts[0][1]}`.toLowerCase().includes(wanted)));
};
search.onkeydown = event => event.key === "Enter" && panel.querySelector("button")?.click();
document.onkeydown = event => { if (event.key === "Escape") panel.hidden = true; };
document.getElementById("fit").onclick = () => fit();
document.getElementById("fold").onclick = () => {
  for (const item of items.slice(1)) setOpen(item, false);
  redraw();
  fit(0.6);
};

canvas.onpointerdown = down => {
  const { x, y } = view;
  dragged = false;
  window.onpointermove = ({ clientX, clientY, buttons }) => {
    const dx = clientX - down.clientX, dy = clientY - down.clientY;
    if (!buttons) window.onpointermove = null;
    else if (dragged ||= Math.hypot(dx, dy) > 4) look(x + dx, y + dy);
  };
};
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const { left, top } = canvas.getBoundingClientRect(), x = event.clientX - left, y = event.clientY - top;
  const scale = Math.min(Math.max(view.scale * Math.exp(-event.deltaY / 500), 0.02), 4), ratio = scale / view.scale;
  look(x - (x - view.x) * ratio, y - (y - view.y) * ratio, scale);
}, { passive: false });

// At first, loops and branches are open as far as there is room, and so is a box that is alone.
let room = FIRST_VIEW - root.children.length;
for (const queue = [...root.children]; queue.length;) {
  const box = queue.shift(), isAlone = box.parent.children.length === 1;
  if (box.children.length && (isAlone || box.kind !== "scope" && box.kind !== "part" && box.children.length <= room)) {
    box.open = true;
    room -= box.children.length;
    queue.push(...box.children);
  }
}
redraw();
fit(0.6);
