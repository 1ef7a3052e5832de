// A JupyterLab extension that highlights and indents `%%lobster` cells and `.lobster` files,
// and keeps their cards true where only the page can.
// It is written by hand in the form that JupyterLab loads, so installing it needs no Node.
(() => {
  "use strict";

  const NAME = "lobster-nb";
  const MIME_TYPE = "text/x-lobster";
  const MAGIC_LINE = /^\s*%%lobster(?!\S).*/;

  // Finding what to highlight

  const REFERENCE = /\$[\w-]+(?:\.\w+)+/g;
  const ARG = /\$\{[\w-]+\}/g;
  const SPACE_OR_DASH = /\s+|-(?!\S)/y;
  const COMMENT = /#.*/y;
  const KEY = /[^\s"'#[\]{},]+:(?!\S)|"[^"\n]*":|'[^'\n]*':/y;
  const QUOTED = /"(?:[^"\\]|\\[^])*"|'(?:[^']|'')*'/y;
  const BLOCK_HEADER = /[|>][+\d-]*(?=[ \t]+#|[ \t]*$)/my;
  const PLAIN = /.+?(?=[ \t]#|$)/my;
  const PLAIN_IN_BRACKETS = /(?:\$\{[\w-]+\}|.)+?(?=[ \t]#|[,\]}]|$)/my;

  // Reads YAML that may be unfinished, one key or value at a time. A value is always taken whole,
  // so a quote, a colon or a bracket means something only where a value could begin. That is why
  // the apostrophe in `approval: Don't` starts no string.
  class Scanner {
    constructor(text) {
      this.text = text;
      this.position = 0;
      this.openBrackets = 0;
      this.keyColumn = 0;
      this.spans = [];
    }

    scan() {
      const magic = MAGIC_LINE.exec(this.text);
      if (magic) {
        this.position = magic[0].length;
        this.mark("magic", magic[0].indexOf("%"), this.position);
      }
      while (this.position < this.text.length) {
        this.readNext();
      }
      return this.spans;
    }

    readNext() {
      const start = this.position;
      if (this.take(SPACE_OR_DASH)) {
        return;
      }
      if (this.take(COMMENT)) {
        this.mark("comment", start, this.position);
      } else if (this.take(KEY)) {
        this.keyColumn = start - (this.text.lastIndexOf("\n", start) + 1);
        this.mark("key", start, this.position - 1);
      } else if (this.take(/[[{]/y)) {
        this.openBrackets += 1;
      } else if (this.openBrackets > 0 && this.take(/[\]}]/y)) {
        this.openBrackets -= 1;
      } else if (this.take(BLOCK_HEADER)) {
        this.readBlock();
      } else if (!this.take(/,/y)) {
        this.readValue();
      }
    }

    readValue() {
      const start = this.position;
      if (!this.take(QUOTED)) {
        if (this.openBrackets > 0) {
          this.take(PLAIN_IN_BRACKETS);
        } else {
          this.take(PLAIN);
        }
      }
      this.markReferences(start);
    }

    // The text under `key: |` is every line that is blank or indented further than the key.
    readBlock() {
      this.take(/[ \t]+/y);
      const endOfHeader = this.position;
      if (this.take(COMMENT)) {
        this.mark("comment", endOfHeader, this.position);
      }
      const start = this.position;
      this.take(new RegExp(`(?:\\n {${this.keyColumn + 1}}.*|\\n *$)+`, "my"));
      this.markReferences(start);
    }

    markReferences(start) {
      const value = this.text.slice(start, this.position);
      for (const [kind, pattern] of Object.entries({ reference: REFERENCE, arg: ARG })) {
        for (const match of value.matchAll(pattern)) {
          const from = start + match.index;
          this.mark(kind, from, from + match[0].length);
        }
      }
    }

    // Moves past the pattern if it is next, and says whether it was.
    take(pattern) {
      pattern.lastIndex = this.position;
      if (!pattern.test(this.text)) {
        return false;
      }
      this.position = pattern.lastIndex;
      return true;
    }

    mark(kind, from, to) {
      this.spans.push({ kind, from, to });
    }
  }

  // The editor

  // Every JupyterLab theme defines these colours.
  const STYLES = {
    ".lnb-syntax-magic": { color: "var(--jp-mirror-editor-meta-color)", fontWeight: "bold" },
    ".lnb-syntax-magic-line": { boxShadow: "0 1px var(--jp-border-color1)" },
    ".lnb-syntax-key": { color: "var(--jp-mirror-editor-keyword-color)", fontWeight: "bold" },
    ".lnb-syntax-comment": { color: "var(--jp-mirror-editor-comment-color)", fontStyle: "italic" },
    ".lnb-syntax-reference": { color: "var(--jp-mirror-editor-def-color)", fontWeight: "bold" },
    ".lnb-syntax-arg": { color: "var(--jp-mirror-editor-string-color)", fontWeight: "bold" },
  };

  // How far to indent the line that follows this one.
  function indentAfter(line) {
    const [, spaces, dash = "", rest] = /^( *)(- +)?([^]*)/.exec(line);
    const keyColumn = spaces.length + dash.length;
    if (/^[^\s#]+:( +[|>][+\d-]*)?( +#.*| *)$/.test(rest)) {
      return keyColumn + 2;
    }
    if (/^[\w-]+: /.test(rest)) {
      return keyColumn;
    }
    return spaces.length;
  }

  // On a blank line JupyterLab's Tab only indents. That is of no use in an empty cell, or below
  // a key once the line is indented.
  function wantsFirstKey({ doc, selection }) {
    const line = doc.lineAt(selection.main.head);
    if (!selection.main.empty || line.number === 1 || line.text.trim()) {
      return false;
    }
    const above = doc.line(line.number - 1).text;
    const isEmpty = !doc.toString().replace(MAGIC_LINE, "").trim();
    return isEmpty || (/^[ -]*[\w-]+:$/.test(above) && line.length >= indentAfter(above));
  }

  // The colours are decorations, and the language itself has no tokens. JupyterLab offers a
  // language's tokens on Tab, which would mix comments and values into the kernel's completions.
  function languageSupport({ language, state, view }, commands) {
    const { Decoration, EditorView } = view;

    function decorate({ doc }) {
      const ranges = [];
      for (const { kind, from, to } of new Scanner(doc.toString()).scan()) {
        ranges.push(Decoration.mark({ class: `lnb-syntax-${kind}` }).range(from, to));
        if (kind === "magic") {
          const line = Decoration.line({ class: "lnb-syntax-magic-line" });
          ranges.push(line.range(doc.lineAt(from).from));
        }
      }
      return Decoration.set(ranges, true);
    }

    function offerFirstKey(editor) {
      const offers = editor.dom.closest(".jp-Notebook") && wantsFirstKey(editor.state);
      if (offers) {
        commands.execute("completer:invoke-notebook");
      }
      return Boolean(offers);
    }

    const withoutTokens = language.StreamLanguage.define({
      name: "lobster",
      token(stream) {
        stream.skipToEnd();
        return null;
      },
      languageData: { commentTokens: { line: "#" }, closeBrackets: { brackets: [...'([{"'] } },
    });
    return new language.LanguageSupport(withoutTokens, [
      EditorView.decorations.compute(["doc"], decorate),
      EditorView.baseTheme(STYLES),
      // These must come before the editor's own indent unit and, in JupyterLab 4.2, before the
      // indentation that a stream language brings along.
      state.Prec.highest([
        view.keymap.of([{ key: "Tab", run: offerFirstKey }]),
        language.indentUnit.of("  "),
        language.indentService.of((context, at) => indentAfter(context.lineAt(at, -1).text)),
      ]),
    ]);
  }

  // Notebooks

  // Keeps each code cell's language in step with its first line. The notebook resets the language
  // of all cells when a kernel connects, so a change of language is watched as well as of text.
  function watchNotebook(notebook, languages) {
    const isWorkflow = (cell) => MAGIC_LINE.test(cell.sharedModel.getSource());

    async function chooseLanguage(cell) {
      // An editor shows whichever language finishes loading last, so let the present one finish.
      await languages.getLanguage(cell.mimeType);
      if (cell.isDisposed || notebook.isDisposed) {
        return;
      }
      if (isWorkflow(cell)) {
        cell.mimeType = MIME_TYPE;
      } else if (cell.mimeType === MIME_TYPE) {
        cell.mimeType = notebook.codeMimetype;
      }
    }

    function watchCells(cells) {
      for (const cell of cells) {
        if (cell.type === "code") {
          cell.contentChanged.connect(chooseLanguage, notebook);
          cell.mimeTypeChanged.connect(chooseLanguage, notebook);
          chooseLanguage(cell);
        }
      }
    }

    watchCells(notebook.model.cells);
    notebook.model.cells.changed.connect((_, change) => watchCells(change.newValues), notebook);
  }

  // Cards

  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const USES_LOBSTER = /^\s*%?%lobster\b|\blobster_nb\b/m;
  const NEEDS_CURRENT_TEXT = /export|(?<!%)%lobster\s|^\s*lobster\s/m;

  function watchKernel({ content: notebook, sessionContext }, NotebookActions) {
    // A notebook that is being closed has lost its model by the time that it leaves its kernel.
    const cells = () => [...(notebook.model?.cells ?? [])].filter((cell) => cell.type === "code");
    const sourceOf = (cell) => cell.sharedModel.getSource();

    // A request keeps its place in the queue of cells, and a kernel without our magics ignores it.
    function tell(news) {
      if (cells().some((cell) => USES_LOBSTER.test(sourceOf(cell)))) {
        const request = { code: "pass", silent: true, store_history: false, stop_on_error: false };
        sessionContext.session?.kernel?.requestExecute(request, true, { lobster_nb: news });
      }
    }

    // A page that was reloaded has forgotten which output an update is for, or never saved it.
    function putBack({ data, metadata }) {
      const { cell: id, card, widget, is_first } = metadata.lobster_nb;
      const cell = cells().find((each) => each.id === id);
      if (!cell) {
        return;
      }
      const output = { output_type: "display_data", data, metadata };
      const saved = cell.outputs.toJSON();
      const index = saved.findIndex((each) => each.metadata?.lobster_nb?.card === card);
      const shown = (each) => each.metadata.lobster_nb.newer_html ?? each.data["text/plain"];
      if (index < 0 && widget) {
        if (is_first) {
          cell.outputs.clear();
          cell.trusted = true;
        }
        const view = { version_major: 2, version_minor: 0, model_id: widget };
        cell.outputs.add({ output_type: "display_data", data: { [WIDGET]: view }, metadata: {} });
        cell.outputs.add(output);
      } else if (index >= 0 && shown(saved[index]) !== shown(output)) {
        cell.outputs.set(index, output);
      }
    }

    // JupyterLab makes a cell of the first such payload only.
    function addCells(payloads) {
      for (const { text, after } of payloads.filter((each) => each.after).reverse()) {
        const index = [...notebook.model.cells].findIndex((cell) => cell.id === after);
        notebook.model.sharedModel.insertCell(index + 1, { cell_type: "code", source: text });
      }
    }

    function listen() {
      sessionContext.session?.kernel?.anyMessage.connect((_, { msg: { header, content } }) => {
        if (header.msg_type === "update_display_data" && content.metadata?.lobster_nb?.card) {
          putBack(content);
        } else if (header.msg_type === "execute_reply") {
          addCells(content.payload ?? []);
        }
      }, notebook);
      tell({ reloaded: true });
    }

    listen();
    sessionContext.kernelChanged.connect(listen, notebook);
    // A test or an export must be of the text on screen, which the kernel cannot see.
    NotebookActions.executionScheduled.connect((_, scheduled) => {
      if (scheduled.notebook === notebook && NEEDS_CURRENT_TEXT.test(sourceOf(scheduled.cell.model))) {
        tell({ cells: Object.fromEntries(cells().map((cell) => [cell.id, sourceOf(cell)])) });
      }
    }, notebook);
  }

  // A card whose run went on from elsewhere keeps its HTML, which nbval compares, and has the newer
  // card in its metadata. That is drawn by the same renderer, and so trusted no more than the other.
  function showNewerCards(rendermime) {
    const factory = rendermime.getFactory("text/html");
    function createRenderer(options) {
      const renderer = factory.createRenderer(options);
      const render = renderer.renderModel.bind(renderer);
      renderer.renderModel = (model) => {
        const html = model.metadata.lobster_nb?.newer_html;
        const { trusted, metadata } = model;
        return render(html ? { trusted, metadata, data: { "text/html": html } } : model);
      };
      return renderer;
    }
    if (factory) {
      rendermime.addFactory({ ...factory, createRenderer }, rendermime.getRank("text/html"));
    }
  }

  // Answering a gate

  const ANSWER = ".lnb-choices .widget-toggle-button, .lnb-form-buttons button";
  const ANSWERED = ".lnb-controls:has(.mod-active, .lnb-chosen)";
  const TAKE_BACK = `${ANSWERED} .lnb-take-back`;
  const TAKE_BACK_MS = 2000; // the longest that an interrupt is kept waiting
  const TAKE_BACK_STYLE = `${TAKE_BACK} {
    display: inline-block !important; padding: 0 12px; border-radius: 4px; cursor: pointer;
    border: 1px solid var(--jp-border-color1); font: inherit; line-height: 26px;
    background: var(--jp-layout-color1); color: var(--jp-ui-font-color1);
  }
  ${ANSWERED} .lnb-taken-back { visibility: hidden; }`;

  // The answer is in the queue of a busy kernel, which reads only its control channel meanwhile.
  // The kernel redraws the card, since only it knows whether this came in time.
  async function takeBack(button, kernel) {
    const name = button.closest(".lnb-controls").querySelector(".widget-text input")?.value ?? "";
    const date = new Date().toISOString();
    const header = {
      msg_type: "lobster_nb_take_back",
      msg_id: `${button.value}-${date}`,
      session: kernel.clientId,
      username: kernel.username,
      version: "5.3",
      date,
    };
    const content = { id: button.value, name };
    const request = { channel: "control", header, parent_header: {}, metadata: {}, content };

    // The kernel reports "idle" after each message, which the page would take for the cell's end.
    let status = kernel.status;
    function keepStatus(_, { parent_header, content: { execution_state } }) {
      if (parent_header.msg_type === header.msg_type) {
        kernel._updateStatus?.(status);
      } else if (execution_state) {
        status = execution_state;
      }
    }

    kernel.iopubMessage.connect(keepStatus);
    try {
      await kernel.sendControlMessage(request, false).done;
      await new Promise((done) => setTimeout(done)); // the signal comes just after that
    } finally {
      kernel.iopubMessage.disconnect(keepStatus);
    }
  }

  // A card shrinks when it is answered. If its top was out of sight, all of it would then be, and
  // the next gate's buttons would take its place. So a card that was in sight stays there, with its
  // end where it was. It is two outputs, of which one is shown. Returns the way to stop this.
  function keepInSight(output) {
    const area = output.parentElement;
    const index = [...area.children].indexOf(output);
    const scroller = area.closest(".jp-WindowedPanel-outer");
    if (!scroller) {
      return () => {};
    }

    function measure() {
      const outputs = [...area.children].slice(index, index + 2);
      const box = outputs.map((each) => each.getBoundingClientRect()).find((each) => each.height > 0);
      const top = box?.top - scroller.getBoundingClientRect().top;
      return box && { top, height: box.height, bottom: top + box.height };
    }

    let before = measure();
    function hold() {
      const now = measure();
      if (!now) {
        return;
      }
      const wasInSight = before && before.bottom > 0 && before.top < scroller.clientHeight;
      if (wasInSight && now.height !== before.height) {
        const top = before.top >= 0 ? before.top : Math.max(0, before.bottom - now.height);
        scroller.scrollTop += now.top - top;
      }
      before = measure();
    }

    const observer = new ResizeObserver(hold);
    observer.observe(area);
    scroller.addEventListener("scroll", hold);
    return () => {
      observer.disconnect();
      scroller.removeEventListener("scroll", hold);
    };
  }

  function watchAnswers({ content: notebook, sessionContext }, NotebookActions) {
    let answeredCell = null; // its node, until the person turns to an editor or to another cell
    let letGo = () => {};

    function onClick(event) {
      const button = event.target.closest(`${ANSWER}, .lnb-take-back`);
      if (!button) {
        return;
      }
      answeredCell = button.closest(".jp-Cell");
      if (button.matches(".lnb-take-back")) {
        takeBack(button, sessionContext.session.kernel);
      } else if (button.matches(".mod-active")) {
        event.stopPropagation(); // it would come up again, although its answer is on its way
      } else {
        letGo();
        letGo = keepInSight(button.closest(".jp-OutputArea-child"));
      }
      // A button that is disabled or removed takes the keyboard's focus out of the notebook.
      if (!button.closest(".lnb-form")) {
        answeredCell?.focus({ preventScroll: true });
      }
    }

    // After an answer, Shift+Enter means "go on". It would run the workflow again, real steps too.
    function onKey(event) {
      if (event.target === document.body && notebook.isVisible) {
        answeredCell?.focus({ preventScroll: true }); // a form that is gone took the focus with it
      }
      const { key, shiftKey } = event;
      const target = document.activeElement;
      if (key !== "Enter" || !notebook.node.contains(target) || target.closest(".lnb-form")) {
        return;
      }
      const isOnControl = target.closest(".lnb-controls") !== null;
      const isAfterAnswer = answeredCell === notebook.activeCell?.node;
      if (shiftKey && (isOnControl || isAfterAnswer)) {
        event.preventDefault();
        event.stopPropagation();
        if (notebook.activeCellIndex === notebook.widgets.length - 1) {
          NotebookActions.insertBelow(notebook);
        } else {
          NotebookActions.selectBelow(notebook);
        }
      } else if (isOnControl && target.matches("button")) {
        event.stopPropagation(); // Enter presses the button, and does not open the cell's editor
      }
    }

    function onFocus({ target }) {
      if (target.closest(".jp-InputArea-editor") || !answeredCell?.contains(target)) {
        answeredCell = null;
      }
    }

    // The kernel drops waiting answers at an interrupt too, but it hears none during `os.system`.
    function takeBackBeforeInterrupts() {
      const kernel = sessionContext.session?.kernel;
      if (!kernel) {
        return;
      }
      const interrupt = kernel.interrupt.bind(kernel);
      kernel.interrupt = async () => {
        const buttons = [...notebook.node.querySelectorAll(TAKE_BACK)];
        const taken = Promise.allSettled(buttons.map((button) => takeBack(button, kernel)));
        await Promise.race([taken, new Promise((done) => setTimeout(done, TAKE_BACK_MS))]);
        return interrupt();
      };
    }

    takeBackBeforeInterrupts();
    sessionContext.kernelChanged.connect(takeBackBeforeInterrupts, notebook);
    notebook.node.addEventListener("click", onClick, true);
    notebook.node.addEventListener("focusin", onFocus);
    window.addEventListener("keydown", onKey, true);
    notebook.disposed.connect(() => window.removeEventListener("keydown", onKey, true));
    NotebookActions.executionScheduled.connect(() => letGo(), notebook);
  }

  // Loading

  async function createPlugin(sharedPackages) {
    async function load(name) {
      const [version] = Object.values(sharedPackages[name]);
      const factory = await version.get();
      return factory();
    }

    const { IEditorLanguageRegistry } = await load("@jupyterlab/codemirror");
    const { INotebookTracker, NotebookActions } = await load("@jupyterlab/notebook");
    const codeMirror = {
      language: await load("@codemirror/language"),
      state: await load("@codemirror/state"),
      view: await load("@codemirror/view"),
    };
    return {
      id: `${NAME}:highlighting`,
      description: "Highlights and indents Lobster workflows.",
      autoStart: true,
      requires: [IEditorLanguageRegistry],
      optional: [INotebookTracker],
      activate(app, languages, notebooks) {
        const support = languageSupport(codeMirror, app.commands);
        languages.addLanguage({ name: "Lobster", mime: MIME_TYPE, extensions: ["lobster"], support });
        app.docRegistry.addFileType({
          name: "lobster",
          displayName: "Lobster workflow",
          extensions: [".lobster"],
          mimeTypes: [MIME_TYPE],
        });
        document.head.appendChild(document.createElement("style")).textContent = TAKE_BACK_STYLE;
        const watch = (panel) => {
          watchNotebook(panel.content, languages);
          showNewerCards(panel.content.rendermime);
          watchAnswers(panel, NotebookActions);
          panel.context.ready.then(() => watchKernel(panel, NotebookActions));
        };
        notebooks?.forEach(watch);
        notebooks?.widgetAdded.connect((_, panel) => watch(panel));
      },
    };
  }

  // JupyterLab calls `init` with the packages that it shares, then `get` for the plugin's module.
  let sharedPackages;
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB[NAME] = {
    init(packages) {
      sharedPackages = packages;
    },
    async get() {
      const plugin = await createPlugin(sharedPackages);
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
