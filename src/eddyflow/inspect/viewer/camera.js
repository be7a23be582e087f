// Panning and zooming, by mouse, touch and program.

const MIN_SCALE = 0.02, MAX_SCALE = 4, MARGIN = 16, DRAG_START = 5;
const view = { x: 0, y: 0, scale: 1 };
const pointers = new Map();
let travelled = 0;  // By the pointers since the first went down. A drag must not end as a click.

function look(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function pan(dx, dy) {
  look(view.x + dx, view.y + dy);
}

// The point of the window that is given, or else the middle of the canvas, stays where it is.
function zoom(factor, point) {
  const area = canvas.getBoundingClientRect(), centre = point ?? middleOf(area);
  const x = centre.x - area.x, y = centre.y - area.y;
  const scale = Math.min(Math.max(view.scale * factor, MIN_SCALE), MAX_SCALE), ratio = scale / view.scale;
  look(x - (x - view.x) * ratio, y - (y - view.y) * ratio, scale);
}

function scaleToFit(frame) {
  const { width, height } = canvas.getBoundingClientRect();
  return Math.max(Math.min((width - 2 * MARGIN) / frame.width, (height - 2 * MARGIN) / frame.height), MIN_SCALE);
}

// A frame that is too tall at this scale is shown from its top.
function centreOn(frame, scale) {
  const { width, height } = canvas.getBoundingClientRect();
  const top = Math.max((height - frame.height * scale) / 2, MARGIN);
  look(width / 2 - middleOf(frame).x * scale, top - frame.y * scale, scale);
}

function fit(smallest = MIN_SCALE) {
  if (isBox(root)) centreOn(frameOf(root), Math.max(Math.min(scaleToFit(root), 1.25), smallest));
}

// Moves and shrinks the drawing no more than it takes to show all of a frame.
function bringIntoView(frame) {
  const { width, height } = canvas.getBoundingClientRect(), scale = Math.min(view.scale, scaleToFit(frame));
  const placed = (offset, start, size, room) => {
    const now = offset + start * view.scale;
    return Math.max(Math.min(now, room - MARGIN - size * scale), MARGIN) - start * scale;
  };
  look(placed(view.x, frame.x, frame.width, width), placed(view.y, frame.y, frame.height, height), scale);
}

function gesture() {
  const [first, second = first] = pointers.values();
  return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spread: Math.hypot(first.x - second.x, first.y - second.y) };
}

canvas.addEventListener("pointerdown", event => {
  if (event.button === 2) return;
  if (event.isPrimary) pointers.clear();
  travelled = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
});
window.addEventListener("pointermove", event => {
  if (!event.buttons) pointers.delete(event.pointerId);  // It was let go outside the window.
  if (!pointers.has(event.pointerId)) return;
  const before = gesture();
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  const after = gesture();
  travelled += Math.hypot(after.x - before.x, after.y - before.y);
  pan(after.x - before.x, after.y - before.y);
  if (before.spread && after.spread) zoom(after.spread / before.spread, after);
});
for (const name of ["pointerup", "pointercancel"]) window.addEventListener(name, event => pointers.delete(event.pointerId));

canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  // A pinch on a touchpad arrives as small turns of the wheel with Ctrl held.
  const turn = Math.min(Math.max(event.deltaY * unit * (event.ctrlKey ? 5 : 1), -150), 150);
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(-(event.deltaX || event.deltaY) * unit, 0);
  else zoom(Math.exp(-turn / 500), { x: event.clientX, y: event.clientY });
}, { passive: false });
