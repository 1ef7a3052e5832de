"""The JupyterLab extension, in a real browser."""

import pytest
from playwright.sync_api import expect
from support import eventually
from support.lab import FRONTEND, running_lab

pytestmark = pytest.mark.xdist_group("browser")
WORKFLOW = """\
# Prune old backups
args: {days: {default: 5}}
steps:
  - id: list
    run: |
      echo note: ${days} "#1"
  - id: ask
    approval: Don't keep these?  # it's final
    stdin: $list.json.items
  - {id: tell, run: "echo 'a # b' ${days}", when: $ask.approved}"""
HIGHLIGHTED = {
    "key": [
        *("args", "days", "default", "steps"),
        *("id", "run", "id", "approval", "stdin", "id", "run", "when"),
    ],
    "comment": ["# Prune old backups", "# it's final"],
    "reference": ["$list.json.items", "$ask.approved"],
    "arg": ["${days}", "${days}"],
}


@pytest.fixture(scope="module")
def open_notebook(chromium, tmp_path_factory):
    with running_lab(chromium, tmp_path_factory.mktemp("lab")) as opener:
        yield opener


def colour(element):
    return element.evaluate("element => getComputedStyle(element).color")


def assert_highlighted(editor):
    """Each kind of text is found, and has a colour of its own."""
    colours = {colour(editor)}
    for kind, texts in HIGHLIGHTED.items():
        spans = editor.locator(f".lnb-syntax-{kind}")
        expect(spans).to_have_text(texts)
        colours.add(colour(spans.first))
    assert len(colours) == len(HIGHLIGHTED) + 1


def open_file(notebook, name):
    """The editor of a file. Notebook 7 gives it a browser tab of its own."""
    page = notebook.page
    if FRONTEND == "notebook":
        with page.expect_popup() as popup:
            notebook.do("docmanager:open", {"path": name})
        page = popup.value
    else:
        notebook.do("docmanager:open", {"path": name})
    return page.locator(".jp-FileEditor .cm-content")


def test_a_workflow_is_highlighted_indented_and_completed(open_notebook):
    with open_notebook("%load_ext lobster_nb", f"%%lobster job\n{WORKFLOW}") as notebook:
        page, keyboard = notebook.page, notebook.page.keyboard
        notebook.run_cell(0)
        expect(page.locator(".jp-InputPrompt").first).to_have_text("[1]:")
        editor = page.locator(".jp-CodeCell .cm-content").nth(1)
        expect(editor.locator(".lnb-syntax-magic")).to_have_text("%%lobster job")
        assert_highlighted(editor)

        # Enter keeps a list's level, lines up with an item's keys, and goes in by two under a key.
        editor.click()
        keyboard.press("ControlOrMeta+End")
        keyboard.type("\n- id: last\nenv:\nOK: $ask.appro")
        keyboard.press("Tab")
        expect(page.locator(".jp-Completer-item .jp-Completer-match")).to_have_text(
            ["ask.approved", "ask.approvedBy"]
        )
        keyboard.press("Enter")
        expect(editor.locator(".lnb-syntax-reference").last).to_have_text("$ask.approved")
        lines = editor.locator(".cm-line").all_text_contents()
        assert lines[-3:] == ["  - id: last", "    env:", "      OK: $ask.approved"]

        keyboard.press("ControlOrMeta+a")
        keyboard.type("if True:")
        expect(editor).to_have_attribute("data-language", "python")
        keyboard.type("\npass")
        assert editor.locator(".cm-line").all_text_contents() == ["if True:", "    pass"]
        expect(editor.locator("[class*=lnb-syntax]")).to_have_count(0)

        (notebook.root / "prune.lobster").write_text(WORKFLOW)
        assert_highlighted(open_file(notebook, "prune.lobster"))


def test_tab_on_a_blank_line_offers_the_first_key(open_notebook):
    with open_notebook("%load_ext lobster_nb", "%%lobster job\n") as notebook:
        page, keyboard = notebook.page, notebook.page.keyboard
        offered = page.locator(".jp-Completer-item:visible .jp-Completer-match")
        notebook.run_cell(0)
        expect(page.locator(".jp-InputPrompt").first).to_have_text("[1]:")
        editor = page.locator(".jp-CodeCell .cm-content").nth(1)
        expect(editor.locator(".lnb-syntax-magic")).to_be_visible()
        editor.click()
        keyboard.press("ControlOrMeta+End")

        def take(key):
            # The page drops an answer that takes a second, as on a busy machine.
            def is_offered():
                if not offered.count():
                    keyboard.press("Tab")
                    page.wait_for_timeout(1200)
                return offered.count()

            eventually(is_offered, 60)
            expect(offered.first).to_have_text(key)
            keyboard.press("Enter")
            expect(editor.locator(".cm-line").last).to_have_text(key)

        take("steps:")
        keyboard.type("\n- tool: llm-task\nargs:\n")
        take("prompt:")
