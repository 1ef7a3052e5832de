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

  // The colours are decorations, and the language itself has no tokens. JupyterLab offers a
  // language's tokens on Tab, which would mix comments and values into the kernel's completions.
  function languageSupport({ language, state, view }) {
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

  function watchKernel({ content: notebook, sessionContext }, NotebookActions) {
    const cells = () => [...notebook.model.cells].filter((cell) => cell.type === "code");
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
      if (index < 0) {
        if (is_first) {
          cell.outputs.clear();
          cell.trusted = true;
        }
        const view = { version_major: 2, version_minor: 0, model_id: widget };
        cell.outputs.add({ output_type: "display_data", data: { [WIDGET]: view }, metadata: {} });
        cell.outputs.add(output);
      } else if (saved[index].data["text/plain"] !== data["text/plain"]) {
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
        if (header.msg_type === "update_display_data" && content.metadata?.lobster_nb?.widget) {
          putBack(content);
        } else if (header.msg_type === "execute_reply") {
          addCells(content.payload ?? []);
        }
      }, notebook);
      tell({ reloaded: true });
    }

    listen();
    sessionContext.kernelChanged.connect(listen, notebook);
    // An export must be of the text on screen, which the kernel cannot see.
    NotebookActions.executionScheduled.connect((_, scheduled) => {
      if (scheduled.notebook === notebook && /export/.test(sourceOf(scheduled.cell.model))) {
        tell({ cells: Object.fromEntries(cells().map((cell) => [cell.id, sourceOf(cell)])) });
      }
    }, notebook);
  }

  // A button that is disabled or removed takes the keyboard's focus out of the notebook.
  function keepFocus({ target }) {
    if (target.closest?.(".lnb-choices button")) {
      target.closest(".jp-Cell")?.focus({ preventScroll: true });
    }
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
    const support = languageSupport({
      language: await load("@codemirror/language"),
      state: await load("@codemirror/state"),
      view: await load("@codemirror/view"),
    });
    return {
      id: `${NAME}:highlighting`,
      description: "Highlights and indents Lobster workflows.",
      autoStart: true,
      requires: [IEditorLanguageRegistry],
      optional: [INotebookTracker],
      activate(app, languages, notebooks) {
        languages.addLanguage({ name: "Lobster", mime: MIME_TYPE, extensions: ["lobster"], support });
        app.docRegistry.addFileType({
          name: "lobster",
          displayName: "Lobster workflow",
          extensions: [".lobster"],
          mimeTypes: [MIME_TYPE],
        });
        document.addEventListener("click", keepFocus, true);
        const watch = (panel) => {
          watchNotebook(panel.content, languages);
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
