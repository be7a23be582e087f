// Where things go. Each open box is laid out alone, so the cost depends on what is shown and not on the graph's size.

const BAR = 28, PADDING = 12, GAP = 16, MAX_PORTS = 12, MAX_LABEL = 36;
const MAX_ROUTED = 120;  // Links of one box. Finding routes for more takes seconds.

for (const item of items) Object.assign(item, { links: new Map(), entering: [] });

// A link is one drawn line. It stands for all the edges from within one member of a box to within another.
function link(links, from, to, { kind, name, shape }) {
  const key = `${from.id} ${to.id} ${kind === "next"}`;
  if (!links.has(key)) links.set(key, { from, to, kind, shapes: new Map() });
  const found = links.get(key);
  if (kind !== "control") {
    found.kind = kind;
    found.shapes.set(name, shape);
  }
  return found;
}

// An edge is drawn in the innermost box that holds both its ends. In each box that it enters, it starts from a port.
for (const edge of edges) {
  const { source, target, reference } = edge, entered = [];
  let from = source, to = target;
  while (from.parent !== to.parent) {
    if (from.depth > to.depth) {
      from = from.parent;
    } else {
      entered.push(to);
      to = to.parent;
    }
  }
  // The saver and the initializer touch every variable, and their lines would bury the model's.
  if (!from.housekeeping !== !to.housekeeping) continue;
  if (from !== to) edge.link = link(from.parent.links, from, to, reference);
  if (reference.kind === "data") for (const inner of entered) inner.parent.entering.push({ edge, inner });
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, size) {
  ruler.font = `${size}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function clipped(text) {
  return text.length > MAX_LABEL ? "…" + text.slice(1 - MAX_LABEL) : text;
}

// The variable of a scope that holds one with its initializer.
function variableOf(box) {
  const first = box.children[0];
  return box.kind === "scope" && first?.kind === "variable" && first.name === box.name ? first : null;
}

function leafCaption(item) {
  if (item.kind === "block") return "no ops";
  if (item.holds) return item.holds;
  const showsType = item.kind === "variable" || item.kind === "result" || item.marks.has("input");
  return showsType ? item.outputs[0][1] : item.type;
}

// An item's two lines of text.
function captions(item) {
  if (item.kind === "port") return ["", clipped(item.label)];
  const label = clipped(item.label);
  if (!isBox(item)) return [label, [...item.marks, clipped(leafCaption(item))].join(" · ")];
  const parts = [variableOf(item)?.outputs[0][1] ?? counted(item.count, "op")];
  if (item.kind === "loop" || item.kind === "branch") parts.unshift(item.kind);
  const inside = ["input", "loop", "output"].filter(name => item.marksInside.has(name));
  if (inside.length && !item.open) parts.push(`has ${inside.join(", ")}`);
  return [`${item.open ? "−" : "+"} ${label}`, parts.join(" · ")];
}

function linkLabel({ shapes }) {
  return shapes.size > 2 ? `${shapes.size} tensors` : [...new Set(shapes.values())].join(" ").trim();
}

function portsOf(box) {
  const ports = new Map(), links = new Map();
  for (const { edge: { source, reference }, inner } of box.entering) {
    if (inner.open || inner.kind === "block") continue;  // That box has its own ports.
    const label = source.kind === "carry" ? source.label : fullName(source).split("/").slice(-2).join("/");
    if (!ports.has(source)) ports.set(source, { id: `port${source.id}`, kind: "port", label, source, children: [], parent: box });
    link(links, ports.get(source), inner, reference);
  }
  // Of many ports, only those of carries are kept.
  const isKept = port => ports.size <= MAX_PORTS || port.source.kind === "carry";
  return [[...ports.values()].filter(isKept), [...links.values()].filter(({ from }) => isKept(from))];
}

// Gives an item its size and, if it is open, `inside`: its members with their places, and its links with their routes.
function measure(item) {
  const [first, second] = captions(item), widths = [widthOf(first, 13), widthOf(second, 11)];
  if (!item.open) {
    Object.assign(item, { width: Math.max(...widths) + 20, height: first ? 40 : 20 });
  } else {
    item.inside ??= arrange(item);
    item.width = Math.max(item.inside.width, widths[0] + widths[1] + 8) + 2 * PADDING;
    item.height = item.inside.height + BAR + PADDING;
  }
}

// Pairs that go one above the other though no edge may join them: carries, the test, the body, and then results.
function readingOrder(box) {
  const ofKind = kind => box.children.filter(child => child.kind === kind);
  const blocks = ofKind("block"), results = ofKind("result");
  if (box.kind === "branch") return blocks.flatMap(arm => results.map(result => [arm, result]));
  if (box.kind !== "loop") return [];
  const [test, body] = blocks;
  return [...ofKind("carry").map(carry => [carry, test]), [test, body], ...results.map(result => [body, result])];
}

function arrange(box) {
  const [ports, fromPorts] = portsOf(box), order = readingOrder(box);
  const members = [...ports, ...box.children], links = [...fromPorts, ...box.links.values()];
  const span = ({ from, to }) => Math.abs(to.id - from.id) || 0;
  const routed = links.length > MAX_ROUTED ? [...links].sort((a, b) => span(a) - span(b)).slice(0, MAX_ROUTED) : links;
  const joined = new Set([...routed.flatMap(({ from, to }) => [from, to]), ...order.flat()]);
  members.forEach(measure);
  for (const each of links) each.route = null;
  const bounds = joined.size ? arrangeJoined([...joined], routed, order) : { left: 0, top: 0, width: 0, height: -GAP };
  arrangeLoose(members.filter(member => !joined.has(member)), bounds);
  return { members, links, ...bounds };
}

function arrangeJoined(members, links, order) {
  const layers = new dagre.graphlib.Graph({ multigraph: true }).setGraph({ nodesep: GAP, edgesep: 10, ranksep: 26 });
  for (const { id, width, height } of members) layers.setNode(id, { width, height });
  // A link to the next iteration is laid out backwards, so that a loop's carries stay at its top.
  links.forEach((each, number) => {
    each.route = { width: widthOf(linkLabel(each), 11) + 2, height: 12, labelpos: "c" };
    const ends = each.kind === "next" ? [each.to.id, each.from.id] : [each.from.id, each.to.id];
    layers.setEdge(...ends, each.route, String(number));
  });
  for (const [above, below] of order) layers.setEdge(above.id, below.id, {}, "order");
  dagre.layout(layers);
  for (const member of members) {
    const { x, y } = layers.node(member.id);
    Object.assign(member, { x: x - member.width / 2, y: y - member.height / 2 });
  }
  const spots = [...members.map(member => layers.node(member.id)), ...links.flatMap(({ route }) => [route, ...route.points])];
  let left = Infinity, top = Infinity, right = -Infinity, bottom = -Infinity;
  for (const { x, y, width = 0, height = 0 } of spots.filter(spot => Number.isFinite(spot.x))) {
    [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
    [top, bottom] = [Math.min(top, y - height / 2), Math.max(bottom, y + height / 2)];
  }
  return { left, top, width: right - left, height: bottom - top };
}

// Members without links go in rows below the others, and `bounds` grows to hold them.
function arrangeLoose(members, bounds) {
  const area = members.reduce((sum, { width, height }) => sum + (width + GAP) * (height + GAP), 0);
  const limit = Math.max(bounds.width, 1.5 * Math.sqrt(area));
  let x = 0, y = bounds.height + GAP;
  for (const member of members) {
    if (x > 0 && x + member.width > limit) [x, y] = [0, bounds.height + GAP];
    Object.assign(member, { x: bounds.left + x, y: bounds.top + y });
    bounds.width = Math.max(bounds.width, x + member.width);
    bounds.height = Math.max(bounds.height, y + member.height);
    x += member.width + GAP;
  }
}

// Where an open box's own coordinates start, within its frame.
function originOf(box) {
  return [(box.width - box.inside.width) / 2 - box.inside.left, BAR - box.inside.top];
}

// A visible item's rectangle in the whole drawing.
function frameOf(item) {
  const { width, height } = item;
  if (!item.parent) return { x: 0, y: 0, width, height };
  const { x, y } = frameOf(item.parent), [dx, dy] = originOf(item.parent);
  return { x: x + dx + item.x, y: y + dy + item.y, width, height };
}

function setOpen(box, open) {
  if (box.open === open) return;
  box.open = open;
  for (let outer = box.parent; outer; outer = outer.parent) outer.inside = null;
}
