// Finding an op by its name, a tensor's name, its type or the line that made it.

const RESULTS_AT_ONCE = 100;
const search = byId("search"), found = byId("found"), results = byId("results");
let entries = null, matches = [], active = 0;

function allEntries() {
  const entry = (item, name, type, isAlias) => (
    { item, name, type, isAlias, lowerName: name.toLowerCase(), lowerType: type.toLowerCase(), where: item.where?.toLowerCase() ?? "" });
  const keys = graph.signatures.flatMap(([signature, references]) => references.filter(({ from }) => items[from]).map(
    ({ role, from }) => entry(items[from], role.slice(role.indexOf(" ") + 1), `signature ${signature}`, true)));
  return [...keys, ...items.filter(item => item.name).flatMap(item => [
    entry(item, item.name, item.type ?? "scope", false),
    ...(item.aliases ?? []).filter(([name]) => name !== item.name).map(([name, type]) => entry(item, name, type, true)),
  ])];
}

// The lower the better, and -1 for no match. `name` is the query without a tensor's index or a control input's "^".
function rank(entry, { name, lower, whole, words }) {
  const { lowerName, lowerType, where } = entry;
  return [
    entry.name === name || lowerName === whole,
    lowerName === lower,
    lowerType === whole || where === whole || (entry.item.kind === whole && !entry.isAlias),
    lowerName.endsWith("/" + lower),
    lowerName.startsWith(lower),
    lowerName.slice(lowerName.lastIndexOf("/") + 1).includes(lower) || lowerType.includes(whole),
    lowerName.includes(lower) || words.every(word => lowerName.includes(word) || lowerType.includes(word)),
    whole.includes(".") && where.includes(whole),
  ].indexOf(true);
}

function matching(text) {
  const name = text.replace(/^(["'])(.+)\1$/, "$2").replace(/^\^(?=.)/, "").replace(/(?<=.):\d*$/, ""), whole = text.toLowerCase();
  const query = { name, lower: name.toLowerCase(), whole, words: whole.split(/\s+/) };
  // Among equals, the model's own ops come before those that a gradient or a saver added, and ops before scopes.
  const byTraits = (a, b) => falseFirst(a.item.minor, b.item.minor) || falseFirst(a.isAlias, b.isAlias) || falseFirst(!a.item.type, !b.item.type);
  entries ??= allEntries();
  return entries.map(entry => ({ entry, rank: rank(entry, query) })).filter(each => each.rank >= 0)
    .sort((a, b) => a.rank - b.rank || byTraits(a.entry, b.entry)).map(({ entry }) => entry);
}

function listMore() {
  for (const entry of matches.slice(results.children.length, results.children.length + RESULTS_AT_ONCE)) {
    const row = add(results, "li", { role: "option", id: `result${results.children.length}` });
    add(row, "span", { class: "name" }, entry.name);
    add(row, "span", { class: "type" }, entry.isAlias ? `${entry.type}, shown with ${fullName(entry.item)}` : entry.type);
    row.addEventListener("click", () => choose(entry));
  }
}

function setActive(index) {
  if (!matches.length) return;
  results.children[active]?.removeAttribute("aria-selected");
  active = Math.min(Math.max(index, 0), matches.length - 1);
  if (active >= results.children.length) listMore();
  const row = results.children[active];
  row.setAttribute("aria-selected", true);
  row.scrollIntoView({ block: "nearest" });
  search.setAttribute("aria-activedescendant", row.id);
}

function showResults(shown) {
  found.hidden = !shown;
  search.setAttribute("aria-expanded", shown);
}

function runSearch() {
  const text = search.value.trim();
  matches = text ? matching(text) : [];
  results.replaceChildren();
  byId("tally").textContent = matches.length ? counted(matches.length, "result") : "No op has that name, type or line.";
  showResults(Boolean(text));
  setActive(0);
}

function choose(entry) {
  showResults(false);
  goTo(entry.item);
  panelTitle.focus();
}

search.addEventListener("input", runSearch);
search.addEventListener("focus", () => showResults(Boolean(search.value.trim())));
search.addEventListener("click", () => showResults(Boolean(search.value.trim())));
search.addEventListener("blur", () => showResults(false));
found.addEventListener("mousedown", event => event.preventDefault());  // The box keeps the focus, and so the list stays.
results.addEventListener("scroll", () => {
  if (results.scrollTop + 2 * results.clientHeight > results.scrollHeight) listMore();
});
search.addEventListener("keydown", event => {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
  if (event.isComposing) return;
  if (step) {
    showResults(Boolean(search.value.trim()));
    setActive(active + step);
  } else if (event.key === "Enter" && matches.length) {
    choose(matches[active]);
  } else if (event.key === "Escape") {
    canvas.focus();
  } else {
    return;
  }
  event.preventDefault();
});
