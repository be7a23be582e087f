// Drawing the items that are visible, and marking the selected one with its edges.

const MAX_HIGHLIGHTED = 200;
const canvas = byId("canvas"), scene = byId("scene"), drawing = byId("drawing"), overlay = byId("overlay");
const itemOfElement = new WeakMap();

// The point on a rectangle's top or bottom that is nearest to a bend.
function attached({ x, y, width, height }, bend) {
  const margin = Math.min(width / 3, 24);
  return { x: Math.min(Math.max(bend.x, x + margin), x + width - margin), y: bend.y > y ? y + height : y };
}

function middleOf({ x, y, width, height }) {
  return { x: x + width / 2, y: y + height / 2 };
}

function curve(from, to, bends = []) {
  const [start, ...rest] = [attached(from, bends[0] ?? middleOf(to)), ...bends, attached(to, bends.at(-1) ?? middleOf(from))];
  let text = `M${start.x} ${start.y}`, last = start;
  for (const { x, y } of rest) {
    const middle = (last.y + y) / 2;
    text += `C${last.x} ${middle} ${x} ${middle} ${x} ${y}`;
    last = { x, y };
  }
  return text;
}

function drawInside(parent, box) {
  const group = add(parent, "g", { transform: `translate(${originOf(box)})` }), { members, links } = box.inside;
  for (const each of links) {
    const bends = each.route?.points.slice(1, -1) ?? [];
    if (each.kind === "next") bends.reverse();
    each.element = add(group, "path", { class: `edge ${each.kind}`, d: curve(each.from, each.to, bends) });
    each.element.classList.toggle("faint", !each.route);
  }
  for (const each of links.filter(each => each.route && linkLabel(each))) {
    add(group, "text", { class: "shape small middle", x: each.route.x, y: each.route.y }, linkLabel(each));
  }
  // The Tab key then goes through them in reading order.
  for (const member of [...members].sort((a, b) => middleOf(a).y - middleOf(b).y || a.x - b.x)) drawItem(group, member);
}

function drawItem(parent, item) {
  const { width, height } = item, [first, second] = captions(item);
  const group = item.element = add(parent, "g", {
    transform: `translate(${item.x} ${item.y})`, tabindex: item.kind === "port" ? -1 : 0, role: "button",
    "aria-label": item.kind === "port" ? `from ${item.label}` : item.label,
  });
  itemOfElement.set(group, item);
  group.classList.add("item", variableOf(item) ? "variable" : item.kind, ...item.marks ?? []);
  if (isBox(item)) group.setAttribute("aria-expanded", item.open);
  const frame = add(group, "rect", { class: "frame", width, height, rx: isBox(item) ? 4 : 10 });
  if (item.open) {
    group.classList.add("open");
    add(add(group, "rect", { class: "bar", width, height: BAR }), "title", {}, `Fold ${fullName(item)}`);
    add(add(group, "text", { x: PADDING, y: BAR / 2 }, first), "tspan", { class: "small", dx: 8 }, second);
    drawInside(group, item);
  } else {
    add(frame, "title", {}, fullName(item.source ?? item));
    add(group, "text", { class: "middle", x: width / 2, y: 13 }, first);
    add(group, "text", { class: "middle small", x: width / 2, y: height - 10.5 }, second);
  }
}

function redraw() {
  drawing.replaceChildren();
  if (!isBox(root)) return;
  measure(root);
  drawInside(drawing, root);
}

// An edge whose line stops at an open box is marked from its port, or else gets a line of its own from end to end.
function highlight(item) {
  overlay.replaceChildren();
  for (const element of drawing.querySelectorAll(".selected, .into, .out")) element.classList.remove("selected", "into", "out");
  if (!item) return;
  const shown = visible(item), done = new Set();
  shown.element.classList.add("selected");
  for (const [side, found] of [["into", edgesInto(item)], ["out", edgesOutOf(item)]]) {
    for (const { source, target, link, reference } of found) {
      const from = visible(source), to = visible(target), key = `${from.id} ${to.id}`;
      if (holds(from, to) || holds(to, from) || done.has(key) || done.size > MAX_HIGHLIGHTED) continue;
      done.add(key);
      (side === "into" ? from : to).element.classList.add(side);
      const fromPort = !shown.open && to.parent.inside.links.find(each => each.to === to && each.from.source === source);
      if (fromPort && side === "into") for (const each of [fromPort, fromPort.from]) each.element.classList.add(side);
      else if (link && (shown.open || (link.from === from && link.to === to))) link.element.classList.add(side);
      else if (!shown.open) add(overlay, "path", { class: `edge ${reference.kind} ${side}`, d: curve(frameOf(from), frameOf(to)) });
    }
  }
}
