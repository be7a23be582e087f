// Where things go. Each open box is laid out alone, so the cost depends on what is shown and not on the graph's size.

const BAR = 26, PADDING = 12, MAX_PORTS = 10, MAX_LABEL = 36;
const { items, edges } = JSON.parse(document.getElementById("data").textContent);
const root = items[0];

items.forEach((item, id) => {
  const parent = items[item.parent];
  Object.assign(item, { id, parent, depth: parent ? parent.depth + 1 : 0, children: [], sources: [], users: [],
                        links: new Map(), entering: [], count: item.type ? 1 : 0, open: !parent });
  parent?.children.push(item);
});
for (const item of items.slice(1).reverse()) item.parent.count += item.count;

function link(links, from, to, kind) {
  const key = `${from.id} ${to.id} ${kind === "next"}`;
  if (!links.has(key)) links.set(key, { from, to, kind, labels: new Map() });
  const found = links.get(key);
  if (kind === "data") found.kind = kind;
  return found;
}

// An edge is drawn in the innermost box that holds both its ends. In each box that it enters, it starts from a port.
for (const [from, to, label, kind] of edges) {
  const source = items[from], target = items[to], entered = [];
  const user = target.kind === "arm" ? target.parent : target;
  user.sources.push(source);
  source.users.push(user);
  let a = source, b = target;
  while (a.parent !== b.parent) {
    if (a.depth > b.depth) a = a.parent;
    else entered.push(b), b = b.parent;
  }
  if (a !== b) link(a.parent.links, a, b, kind).labels.set(`${from} ${label}`, label);
  if (kind === "data") for (const inner of entered) inner.parent.entering.push({ source, inner, label });
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, size) {
  ruler.font = `${size}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function clipped(text) {
  return text.length > MAX_LABEL ? "…" + text.slice(1 - MAX_LABEL) : text;
}

// An item's two lines of text.
function captions(item) {
  if (item.kind === "port") return ["", clipped(item.target.name)];
  const label = clipped(item.label), role = item.role ? ` · ${item.role}` : "";
  if (!item.children.length) return [label, clipped(item.type ?? "no ops") + role];
  const kind = item.kind === "loop" || item.kind === "branch" ? `${item.kind} · ` : "";
  return [`${item.open ? "−" : "+"} ${label}`, `${kind}${item.count.toLocaleString("en")} op${item.count === 1 ? "" : "s"}${role}`];
}

function linkLabel({ labels }) {
  const shapes = [...labels.values()].filter(Boolean);
  return shapes.length > 2 ? `${shapes.length} tensors` : shapes.join(" ");
}

function portsOf(box) {
  const ports = new Map(), links = new Map();
  for (const { source, inner, label } of box.entering) {
    if (!ports.has(source)) ports.set(source, { id: `port${source.id}`, kind: "port", target: source, children: [] });
    link(links, ports.get(source), inner, "data").labels.set(label, label);
  }
  return ports.size > MAX_PORTS ? [[], []] : [[...ports.values()], [...links.values()]];
}

// Gives an item its size and, if it is open, `inside`: its members with their places, and its links with their points.
function measure(item) {
  const [first, second] = captions(item), widths = [widthOf(first, 12), widthOf(second, 10)];
  if (!item.open) {
    Object.assign(item, { width: Math.max(...widths) + 20, height: first ? 36 : 18 });
  } else {
    item.inside ??= arrange(item);
    item.width = Math.max(item.inside.width, widths[0] + widths[1] + 8) + 2 * PADDING;
    item.height = item.inside.height + BAR + PADDING;
  }
}

function arrange(box) {
  const [ports, fromPorts] = portsOf(box);
  const members = [...ports, ...box.children], links = [...fromPorts, ...box.links.values()];
  const graph = new dagre.graphlib.Graph({ multigraph: true }).setGraph({ nodesep: 16, edgesep: 10, ranksep: 30 });
  for (const member of members) {
    measure(member);
    graph.setNode(member.id, { width: member.width, height: member.height });
  }
  // A link to the next iteration is laid out backwards, so that a loop's variables stay at its top.
  const routes = links.map((each, number) => {
    const route = { width: widthOf(linkLabel(each), 10) + 2, height: 12, labelpos: "c" };
    const ends = each.kind === "next" ? [each.to.id, each.from.id] : [each.from.id, each.to.id];
    graph.setEdge(...ends, route, String(number));
    return route;
  });
  dagre.layout(graph);
  const places = members.map(member => graph.node(member.id));
  const corners = [...places, ...routes, ...routes.flatMap(route => route.points)].filter(each => each.x !== undefined);
  const reach = (pick, axis, size, sign) => corners.reduce(
    (most, each) => pick(most, each[axis] + sign * (each[size] ?? 0) / 2), -sign * Infinity);
  const left = reach(Math.min, "x", "width", -1), top = reach(Math.min, "y", "height", -1);
  members.forEach((member, at) => Object.assign(member, { x: places[at].x - member.width / 2, y: places[at].y - member.height / 2 }));
  links.forEach((each, at) => each.route = routes[at]);
  return { members, links, left, top,
           width: reach(Math.max, "x", "width", 1) - left, height: reach(Math.max, "y", "height", 1) - top };
}

// Where an open box's own coordinates start, within its frame.
function origin(box) {
  return [(box.width - box.inside.width) / 2 - box.inside.left, BAR - box.inside.top];
}

function position(item) {
  if (!item.parent) return [0, 0];
  const [x, y] = position(item.parent), [dx, dy] = origin(item.parent);
  return [x + dx + item.x, y + dy + item.y];
}

function setOpen(box, open) {
  if (box.open === open) return;
  box.open = open;
  for (let outer = box.parent; outer; outer = outer.parent) outer.inside = null;
}
