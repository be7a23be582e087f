// The graph: items in a tree, and the edges between them. outline.py describes the data.

const graph = JSON.parse(document.getElementById("data").textContent);
const items = graph.items, root = items[0], edges = [];

items.forEach((item, id) => {
  const parent = items[item.parent];
  Object.assign(item, {
    id, parent, depth: parent ? parent.depth + 1 : 0, last: id, children: [], open: !parent,
    inputs: item.inputs ?? [], marks: new Set(), marksInside: new Set(),
    count: item.outputs && item.kind !== "result" ? 1 : 0,
  });
  parent?.children.push(item);
});

function mark(references, name) {
  for (const { from } of references) items[from]?.marks.add(name);
}
mark(graph.inputs, "input");
mark(graph.outputs, "output");
mark(graph.actions, "run");
for (const loop of items.filter(item => item.kind === "loop")) mark(loop.inputs.slice(0, 1), "condition");

for (const item of items.slice(1).reverse()) {
  const parent = item.parent;
  parent.count += item.count;
  parent.last = Math.max(parent.last, item.last);
  for (const name of [...item.marks, ...item.marksInside]) if (name !== "condition") parent.marksInside.add(name);
  if (item.kind === "loop") parent.marksInside.add("loop");
  if (!item.type) {
    item.housekeeping = item.children.length > 0 && item.children.every(child => child.housekeeping);
    item.minor = item.children.every(child => child.minor);
  }
}

for (const target of items) {
  for (const reference of target.inputs) {
    if (reference.from !== null) edges.push({ source: items[reference.from], target, reference });
  }
}

function isBox(item) {
  return item.children.length > 0;
}

// Items are numbered parents first, so a box holds a range of numbers.
function holds(box, item) {
  return box.id <= item.id && item.id <= box.last;
}

function fullName(item) {
  return item.name ?? (item.kind === "block" ? `${item.parent.name} ${item.label}` : item.label);
}

// The item itself, or the folded box that hides it.
function visible(item) {
  let found = item;
  for (let box = item.parent; box; box = box.parent) if (!box.open) found = box;
  return found;
}

function edgesInto(item) {
  return edges.filter(({ source, target }) => holds(item, target) && !(holds(item, source) && isBox(item)));
}

function edgesOutOf(item) {
  return edges.filter(({ source, target }) => holds(item, source) && !(holds(item, target) && isBox(item)));
}

// The graph's inputs on which an item depends, also through the conditions of the loops and branches around it.
function inputsBehind(item) {
  const seen = new Set(items.slice(item.id, item.last + 1));
  for (const each of seen) {
    for (const { from } of each.inputs) if (from !== null) seen.add(items[from]);
    if (each.parent) seen.add(each.parent);
  }
  return graph.inputs.filter(({ from }) => from !== item.id && seen.has(items[from]));
}

// A comparison for `sort`.
function falseFirst(a, b) {
  if (!a === !b) return 0;
  return a ? 1 : -1;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Whatever comes from the graph enters the page here, as text.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function byId(id) {
  return document.getElementById(id);
}
