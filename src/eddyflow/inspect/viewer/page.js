// What clicks and keys do, the Back button, and the first view.

const FIRST_VIEW = 45;  // Items.
const PAN_STEP = 80, ZOOM_STEP = 1.3, READABLE = 0.85;
const narrow = matchMedia("(max-width: 700px)");
let selected = null;

// The places that the user has been to. In a notebook's frame they stay out of the browser's history.
const usesHistory = window === window.top, visit = Math.random(), places = [];
let place = 0;

function rememberPlace() {
  places[place] = { selected, open: new Set(items.filter(item => item.open)), view: { ...view }, panelHidden: panel.hidden };
}

function address(item) {
  return item?.name ? "#" + new URLSearchParams({ op: item.name }).toString().replaceAll("%2F", "/") : "#";
}

function step(change) {
  rememberPlace();
  places.length = ++place;
  change();
  if (usesHistory) history.pushState({ visit, place }, "", address(selected));
  byId("back").disabled = false;
}

function returnTo(number) {
  rememberPlace();
  const there = places[place = number];
  for (const item of items) setOpen(item, there.open.has(item));
  redraw();
  select(there.selected, !there.panelHidden);
  look(there.view.x, there.view.y, there.view.scale);
  byId("back").disabled = place === 0;
}

function back() {
  if (place === 0) return;
  if (usesHistory) history.back();
  else returnTo(place - 1);
}

function followAddress() {
  const name = new URLSearchParams(location.hash.slice(1)).get("op");
  const named = items.filter(each => each.name === name), item = named.find(each => each.type) ?? named[0];
  if (item) reveal(item);
}

window.addEventListener("popstate", ({ state }) => {
  if (state?.visit === visit) returnTo(state.place);
  else followAddress();
});

function select(item, showsPanel = true) {
  selected = item;
  panel.hidden = !showsPanel;
  describe(item);
  highlight(item);
}

// A loop opens with its test and body, and a box with one thing in it opens that too.
function unfold(box) {
  setOpen(box, true);
  for (const child of box.children.filter(isBox)) if (child.kind === "block" || box.children.length === 1) unfold(child);
}

function reveal(item) {
  for (let box = item.parent; box; box = box.parent) setOpen(box, true);
  if (isBox(item)) unfold(item);
  redraw();
  select(item);
  const frame = frameOf(item);
  centreOn(frame, Math.min(Math.max(view.scale, READABLE), scaleToFit(frame)));
}

function goTo(item) {
  step(() => reveal(item));
}

function toggle(box) {
  step(() => {
    const before = frameOf(visible(box));
    if (box.open) setOpen(box, false);
    else unfold(box);
    redraw();
    select(box, !panel.hidden);
    // The box stays under the pointer as far as it can, though all around it moves.
    const after = frameOf(visible(box));
    pan((middleOf(before).x - middleOf(after).x) * view.scale, (before.y - after.y) * view.scale);
    if (!box.open) zoom(Math.max(READABLE / view.scale, 1), middleOf(visible(box).element.getBoundingClientRect()));
    bringIntoView(after);
  });
  visible(box).element.focus({ preventScroll: true });
}

function inspect(item) {
  if (item === selected && !panel.hidden) return;
  step(() => {
    select(item);
    if (!item.open) bringIntoView(frameOf(item));
  });
}

function activate(item) {
  if (item.kind === "port") goTo(item.source);
  else if (isBox(item)) toggle(item);
  else inspect(item);
}

function closePanel() {
  const hadFocus = panel.contains(document.activeElement);
  panel.hidden = true;
  if (hadFocus) (selected ? visible(selected).element : canvas).focus({ preventScroll: true });
}

function itemAt(event) {
  return itemOfElement.get(event.target.closest(".item"));
}

canvas.addEventListener("click", event => {
  const item = itemAt(event);
  // The second click of a double click would land on whatever the first has moved there.
  if (travelled > DRAG_START || event.detail > 1) return;
  if (!item) {
    if (selected) step(() => select(null, !panel.hidden && !narrow.matches));
  } else if (item.open && !event.target.matches(".bar")) {
    inspect(item);
  } else {
    activate(item);
  }
});
// On the document, since a listener for focus would make the drawing's own elements stops for the Tab key.
document.addEventListener("focusin", event => {
  const item = itemOfElement.get(event.target);
  if (!item || !event.target.matches(":focus-visible")) return;
  const frame = frameOf(item);
  bringIntoView(item.open ? { ...frame, width: Math.min(frame.width, 200), height: BAR } : frame);
});

const commands = {
  back,
  fit: () => fit(),
  "zoom-in": () => zoom(ZOOM_STEP),
  "zoom-out": () => zoom(1 / ZOOM_STEP),
  left: () => pan(PAN_STEP, 0),
  right: () => pan(-PAN_STEP, 0),
  up: () => pan(0, PAN_STEP),
  down: () => pan(0, -PAN_STEP),
  close: closePanel,
  find: () => {
    search.focus();
    search.select();
  },
  overview: () => step(() => select(null)),
  fold: () => step(() => {
    for (const item of items.slice(1)) setOpen(item, false);
    redraw();
    select(null, !panel.hidden);
    fit();
  }),
};
const KEYS = {
  "/": "find", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "fit", f: "fit", o: "overview", "?": "overview",
  Escape: "close", Backspace: "back", ArrowLeft: "left", ArrowRight: "right", ArrowUp: "up", ArrowDown: "down",
};
for (const [name, command] of Object.entries(commands)) byId(name)?.addEventListener("click", command);

document.addEventListener("keydown", event => {
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
  const item = itemOfElement.get(event.target);
  const scrollsPanel = details.contains(event.target) && (event.key === "ArrowUp" || event.key === "ArrowDown");
  if (item && (event.key === "Enter" || event.key === " ")) activate(item);
  else if (Object.hasOwn(KEYS, event.key) && !scrollsPanel) commands[KEYS[event.key]]();
  else return;
  event.preventDefault();
});

// At first, loops and branches are open as far as there is room, and so is a box that is alone.
function openFirstView() {
  let room = (narrow.matches ? FIRST_VIEW / 3 : FIRST_VIEW) - root.children.length;
  const queue = [...root.children];
  for (const box of queue) {
    const isAlone = box.parent.children.length === 1, isScope = box.kind === "scope" || box.kind === "part";
    if (isBox(box) && (isAlone || (!isScope && box.children.length <= room))) {
      box.open = true;
      room -= box.children.length;
      queue.push(...box.children);
    }
  }
}

openFirstView();
redraw();
select(null, !narrow.matches);
fit(narrow.matches ? 0.25 : 0.45);
followAddress();
if (usesHistory) history.replaceState({ visit, place }, "");
