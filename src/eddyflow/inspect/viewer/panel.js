// The panel beside the drawing: an overview of the graph, or the selected item.

const LISTED_AT_FIRST = 12, LISTED_LATER = 500;
const panel = byId("panel"), panelTitle = byId("panel-title"), details = byId("details");

// A long name breaks after a slash rather than in the middle of a word.
function addName(parent, tag, attributes, name) {
  const element = add(parent, tag, attributes);
  for (const part of name.split(/(?<=\/)/)) element.append(part, document.createElement("wbr"));
  return element;
}

function addLink(parent, item, name, kind = "link") {
  addName(parent, "a", { class: kind, href: address(item) }, name).addEventListener("click", event => {
    event.preventDefault();
    goTo(item);
  });
}

// One line: what the value is to its user, its name (a link, if it is drawn), and its type or value.
function addReference(parent, { role, name, type, value, from }) {
  const row = add(parent, "div", { class: "row" });
  if (role) add(row, "span", { class: "role" }, role);
  if (items[from]) addLink(row, items[from], name);
  else addName(row, "span", { class: "name" }, name);
  if (value !== undefined) add(row, "span", { class: "value" }, `= ${value}`);
  if (type) add(row, "span", { class: "type" }, type);
  return row;
}

function addSection(heading, rows, addRow = addReference) {
  if (!rows.length) return null;
  const section = add(details, "section", { "aria-label": heading });
  add(section, "h3", {}, `${heading} (${rows.length.toLocaleString("en")})`);
  const list = (start, count) => {
    const added = rows.slice(start, start + count).map(row => addRow(section, row)), left = rows.length - start - count;
    if (left > 0) {
      const more = add(section, "button", { class: "more" }, `Show ${Math.min(left, LISTED_LATER)} more`);
      more.addEventListener("click", () => {
        more.remove();
        list(start + count, LISTED_LATER)[0].querySelector("a")?.focus();
      });
    }
    return added;
  };
  list(0, LISTED_AT_FIRST);
  return section;
}

function referenceTo(item, role = "") {
  return { role, name: fullName(item), type: isBox(item) ? counted(item.count, "op") : leafCaption(item), from: item.id };
}

function distinct(references) {
  return [...new Map(references.map(each => [`${each.role} ${each.name} ${each.from}`, each])).values()];
}

function describeGraph() {
  panelTitle.textContent = "Overview";
  add(details, "p", { class: "note" }, isBox(root) ? counted(root.count, "op") + " drawn" : "The graph is empty.");
  for (const [name, references] of graph.signatures) addSection(`Signature ${name}`, references);
  addSection("Inputs to feed", graph.inputs);
  const outputs = addSection("Outputs to fetch", graph.outputs);
  if (outputs && graph.outputsAreGuessed) add(outputs, "p", { class: "note" }, "These are the tensors that nothing else uses.");
  addSection("Ops to run", graph.actions);
  const ofKind = kind => items.filter(item => item.kind === kind).sort((a, b) => falseFirst(a.minor, b.minor));
  for (const [heading, kind] of [["Ops that cannot run", "unsupported"], ["Loops", "loop"], ["Branches", "branch"], ["Variables", "variable"]]) {
    addSection(heading, ofKind(kind).map(item => referenceTo(item)));
  }
  details.append(byId("help").content.cloneNode(true));
}

function addCarry(parent, carry) {
  const group = add(parent, "div", { class: "carried" });
  addReference(group, { name: carry.label, type: carry.holds, from: carry.id });
  for (const { type, ...reference } of [...carry.inputs.filter(each => each.kind !== "control"), carry.result]) {
    addReference(group, reference);
  }
  return group;
}

function addFacts(item) {
  const around = [];
  for (let box = item.parent; box?.parent; box = box.parent) around.unshift(box);
  if (around.length) {
    const row = add(details, "div", { class: "row" });
    add(row, "span", { class: "role" }, "in");
    for (const box of around) addLink(row, box, box.label, "link crumb");
  }
  const type = isBox(item) ? `${item.kind} of ${counted(item.count, "op")}` : item.type ?? "no ops";
  const uses = [["feed as", graph.inputs], ["fetch as", graph.outputs], ["run as", graph.actions]].flatMap(
    ([role, references]) => references.filter(({ from }) => from === item.id).map(({ name }) => [role, name]));
  for (const [signature, references] of graph.signatures) {
    for (const { role, from } of references) if (from === item.id) uses.push(["signature", `${role} of ${signature}`]);
  }
  for (const [role, name] of [["type", type], ...uses]) addReference(details, { role, name });
}

function addEdges(item) {
  const isControl = ({ reference }) => reference.kind === "control";
  let inputs = item.inputs;
  if (isBox(item)) {
    const entering = edgesInto(item).filter(({ target }) => target !== item).map(({ reference }) => ({ ...reference, role: "" }));
    const starts = item.children.filter(child => child.holds).map(carry => ({ ...carry.inputs[0], role: "" }));
    inputs = distinct([...item.inputs.filter(({ kind }) => kind !== "test"), ...starts, ...entering]);
  }
  addSection("Inputs", inputs.filter(({ kind }) => kind !== "control"));
  addSection("Runs after", inputs.filter(({ kind }) => kind === "control"));
  if (item.outputs) addSection("Outputs", item.outputs.map(([name, type]) => ({ name, type })));
  else if (item.result) addSection("After the loop", [item.result]);

  const leaving = edgesOutOf(item).sort((a, b) => falseFirst(a.target.minor, b.target.minor));
  const user = ({ target, reference }) => {
    if (!target.outputs) return referenceTo(target, reference.role);
    return referenceTo(target, item.outputs?.length > 1 ? reference.name.slice(reference.name.lastIndexOf(":")) : "");
  };
  addSection("Used by", distinct(leaving.filter(edge => !isControl(edge)).map(user)));
  addSection("Runs before", distinct(leaving.filter(isControl).map(({ target }) => referenceTo(target))));
}

function describeItem(item) {
  panelTitle.textContent = fullName(item);
  addFacts(item);
  if (item.kind === "loop") {
    addReference(details, item.inputs[0]);
    addSection("Carried values", item.children.filter(child => child.holds), addCarry);
  }
  if (isBox(item)) {
    add(details, "button", { class: "more" }, item.open ? "Fold" : "Open").addEventListener("click", () => toggle(item));
  }
  addEdges(item);
  addSection("Depends on the inputs", inputsBehind(item));
  addSection("Details", (item.facts ?? []).map(([role, name]) => ({ role, name })));
  addSection("Also stands for", (item.aliases ?? []).filter(([name, type]) => type !== "Const" && name !== item.name)
    .map(([name, type]) => ({ name, type })));
}

function describe(item) {
  const hadFocus = details.contains(document.activeElement);
  details.replaceChildren();
  if (item) describeItem(item);
  else describeGraph();
  details.scrollTop = 0;
  if (hadFocus) panelTitle.focus();
}
