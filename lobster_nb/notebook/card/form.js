// The form of an input gate. All that is entered stays in the page until Submit, which sends it as
// one message, so a step gets the whole form or nothing. form_fields.py says what an entry is.

// Text is only ever added as text.
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  // On a menu or a button, Jupyter's "d d" would delete the cell. Only the control itself can opt out.
  element.toggleAttribute("data-lm-suppress-shortcuts", element.matches("input, textarea, select, button"));
  element.append(...children);
  return element;
}

const newId = () => `lnb-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;

// A click on our buttons moves what is below, so a second one could land on anything in the page.
function ignoreRestOfDoubleClick() {
  const ignore = (event) => {
    if (event.detail > 1) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else {
      window.removeEventListener("click", ignore, true);
    }
  };
  window.addEventListener("click", ignore, true);
}

function button(text, action) {
  const element = make("button", { type: "button" }, text);
  element.addEventListener("click", () => {
    ignoreRestOfDoubleClick();
    action();
  });
  return element;
}

// Fields

// A label, a control and a place for problems, all in `node`.
class Field {
  parts = [];

  constructor(described, control) {
    const id = newId();
    this.described = described;
    this.control = control;
    this.title = make("b");
    this.alerts = make("div", { id: `${id}-alerts`, class: "lnb-alerts" });
    const about = make("small", { id: `${id}-about` }, described.description);
    this.caption = make("label", { for: id }, this.title, this.mark);
    this.node = make("div", { class: `lnb-field lnb-field-${described.kind}` });
    this.node.append(this.caption, about, control, this.alerts);
    control.id = id;
    control.setAttribute("aria-describedby", `${about.id} ${this.alerts.id}`);
  }

  get mark() {
    return this.described.isRequired ? " *" : "";
  }

  // `within` names the fields that hold this one, as in `Guests, item 2`.
  name(within, title = this.described.title) {
    this.fullName = within ? `${within}, ${title}` : title;
    this.title.textContent = title;
    this.control.setAttribute("aria-label", this.fullName + this.mark);
  }

  // This field and all that it holds, each with its address.
  *walk(address = "") {
    yield [address, this];
    for (const [position, part] of this.parts.entries()) {
      yield* part.walk(`${address}/${position}`);
    }
  }

  showProblems(problems) {
    this.alerts.replaceChildren(...problems.map((text) => make("div", { role: "alert" }, `✕ ${text}`)));
    this.control.setAttribute("aria-invalid", problems.length > 0);
  }

  focus() {
    (this.node.querySelector("input, textarea, select, button") ?? this.control).focus();
  }
}

// A number is typed as text too: a number box drops what it cannot read, and the wheel changes it.
class TextField extends Field {
  constructor(described, start) {
    const { kind, hint } = described;
    const control = ["lines", "json"].includes(kind)
      ? make("textarea", { rows: 4, spellcheck: String(kind === "lines") })
      : make("input", { type: kind === "secret" ? "password" : "text", autocomplete: "off" });
    super(described, Object.assign(control, { value: start, placeholder: hint }));
  }

  entry({ withSecrets }) {
    return withSecrets || this.described.kind !== "secret" ? this.control.value : "";
  }
}

class TickField extends Field {
  constructor(described, start) {
    super(described, make("input", { type: "checkbox" }));
    this.control.checked = start === true;
    this.isSet = start !== null;
    this.control.addEventListener("change", () => (this.isSet = true));
    this.node.prepend(this.control);
  }

  entry() {
    return this.isSet ? this.control.checked : null;
  }
}

class MenuField extends Field {
  constructor(described, start) {
    const options = ["", ...described.choices].map((title) => make("option", {}, title));
    super(described, make("select", {}, ...options));
    this.control.selectedIndex = start === null ? 0 : start + 1;
  }

  entry() {
    return this.control.selectedIndex > 0 ? this.control.selectedIndex - 1 : null;
  }
}

class ObjectField extends Field {
  constructor(described, start, rows) {
    super(described, make("div", { role: "group", class: "lnb-inside" }));
    this.parts = described.parts.map((part, position) => build(part, start[position], rows));
    this.control.append(...this.parts.map((part) => part.node));
  }

  name(within, title) {
    super.name(within, title);
    this.parts.forEach((part) => part.name(this.fullName));
  }

  // As the whole form, it needs no indent, and the gate's prompt is heading enough.
  standAlone() {
    this.control.className = "";
    this.caption.hidden = this.described.title === "Answer";
    this.parts.forEach((part) => part.name(""));
  }

  entry(options) {
    return this.parts.map((part) => part.entry(options));
  }
}

class ListField extends Field {
  constructor(described, start, rows) {
    super(described, make("div", { role: "group", class: "lnb-inside" }));
    this.rows = rows;
    this.add = button("Add", () => {
      const item = this.addRow(described.blank, rows[described.blank].start);
      this.changed();
      item.focus();
    });
    this.control.append(this.add);
    start.forEach(([number, entry]) => this.addRow(number, entry));
  }

  addRow(number, entry) {
    const item = build(this.rows[number].field, entry, this.rows);
    const remove = button("Remove", () => {
      this.parts = this.parts.filter((part) => part !== item);
      this.add.focus({ preventScroll: true });
      remove.parentNode.remove();
      this.changed();
    });
    this.parts.push(Object.assign(item, { number, remove }));
    this.add.before(make("div", { class: "lnb-item" }, item.node, remove));
    return item;
  }

  changed() {
    this.nameRows();
    this.control.dispatchEvent(new Event("change", { bubbles: true }));
  }

  name(within, title) {
    super.name(within, title);
    this.add.title = `Add an item to ${this.fullName}`;
    this.nameRows();
  }

  nameRows() {
    for (const [position, item] of this.parts.entries()) {
      item.name(this.fullName, `item ${position + 1}`);
      item.remove.title = `Remove ${item.fullName}`;
    }
  }

  entry(options) {
    return this.parts.map((item) => [item.number, item.entry(options)]);
  }
}

function build(described, start, rows) {
  const kinds = { tick: TickField, menu: MenuField, object: ObjectField, list: ListField };
  return new (kinds[described.kind] ?? TextField)(described, start, rows);
}

// What was entered, apart from passwords, outlasts a reload. Only this browser tab has it.
function draftOf(formId) {
  const key = `lobster-nb:form:${formId}`;
  const ifAllowed = (use) => {
    try {
      return use(sessionStorage);
    } catch {
      return null; // the storage is full or forbidden, and the form works without it
    }
  };
  return {
    load: () => ifAllowed((storage) => JSON.parse(storage.getItem(key))),
    drop: () => ifAllowed((storage) => storage.removeItem(key)),
    save(entry) {
      this.drop(); // an older draft must not come back if this one does not fit
      ifAllowed((storage) => storage.setItem(key, JSON.stringify(entry)));
    },
  };
}

// The keyboard

// Of Jupyter's shortcuts, only the one that saves is passed on.
// Enter in a field goes on to the next, since a half-filled form must not start real steps.
function handleKey(form, event) {
  const { key, target } = event;
  if (key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.parentNode.dispatchEvent(new KeyboardEvent("keydown", event));
  } else if (key === "Enter" && !event.isComposing && !target.matches("textarea")) {
    const stops = [...form.querySelectorAll("input, textarea, select, [type=submit]")];
    if (event.repeat) {
      event.preventDefault();
    } else if (target.matches("input")) {
      event.preventDefault();
      stops[stops.indexOf(target) + 1].focus();
    }
  }
}

// The whole form

const WAITING = "Your answer is waiting for the kernel…";

function render({ model, el }) {
  const { field, start, rows } = model.get("fields");
  const draft = draftOf(model.get("form_id"));
  const whole = build(field, draft.load() ?? start, rows);
  whole.name("");
  whole.standAlone?.();

  const submit = button("Submit", () => send(submit, { entry: whole.entry({ withSecrets: true }) }));
  const cancel = button("Cancel", () => send(cancel, { cancel: true }));
  const { button_style, tooltip } = model.get("stakes");
  Object.assign(submit, { type: "submit", className: `lnb-stakes-${button_style}`, title: tooltip });
  cancel.title = "End the run here";
  const fieldset = make("fieldset", {}, whole.node);
  const notes = make("div");
  const summary = make("div", { role: "alert", class: "lnb-alerts" });
  const status = make("span", { role: "status" });
  const buttons = make("div", { class: "lnb-form-buttons" }, submit, cancel, status);
  const form = make("form", { class: "lnb-form" }, fieldset, notes, summary, buttons);

  // The answer that the kernel has yet to take or refuse. Until then, nothing can be changed.
  let sent = null;

  function send(choice, content) {
    if (!sent && !model.get("disabled")) {
      sent = { id: newId(), choice, cell: el.closest(".jp-Cell") };
      model.send({ id: sent.id, ...content });
      summary.textContent = "";
      update();
    }
  }

  // Every page that shows the form gets the reply, so it names the answer that it is about. One
  // with no name says that whatever was waiting has been taken back.
  function takeReply({ id, problems }) {
    if (!sent || (id && id !== sent.id)) {
      return;
    }
    sent = null;
    update();
    const wrong = [];
    for (const [address, each] of whole.walk()) {
      each.showProblems(problems[address] ?? []);
      if (address in problems) {
        wrong.push(each);
      }
    }
    if (wrong.length > 0) {
      summary.textContent = `✕ Nothing was sent. Check: ${wrong.map((each) => each.fullName).join("; ")}.`;
      if (form.contains(document.activeElement)) {
        wrong[0].focus();
      }
    }
  }

  // A button that is really disabled would lose the keyboard's focus.
  function update() {
    fieldset.disabled = sent !== null;
    status.textContent = sent ? WAITING : "";
    notes.innerHTML = model.get("notes"); // escaped by our templates
    for (const choice of [submit, cancel]) {
      choice.setAttribute("aria-disabled", sent !== null || model.get("disabled"));
      choice.classList.toggle("lnb-chosen", choice === sent?.choice);
    }
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("keydown", (event) => handleKey(form, event));
  // JupyterLab would cancel each line break that is typed anywhere in a cell.
  form.addEventListener("beforeinput", (event) => event.stopPropagation(), true);
  for (const type of ["input", "change"]) {
    form.addEventListener(type, () => draft.save(whole.entry({ withSecrets: false })));
  }
  model.on("change:disabled change:notes", update);
  model.on("msg:custom", takeReply);
  update();
  el.append(form);

  // An answered form goes away, and would take the keyboard's focus out of the notebook.
  return () => {
    if (document.activeElement === document.body || form.contains(document.activeElement)) {
      sent?.cell?.focus({ preventScroll: true });
    }
  };
}

function initialize({ model }) {
  model.on("comm:close", draftOf(model.get("form_id")).drop);
}

export default { initialize, render };
