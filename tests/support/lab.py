"""A real JupyterLab, and a notebook open in a real browser.

With LOBSTER_NB_TEST_FRONTEND=notebook, the tests that name no frontend drive Notebook 7 instead.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import nbformat
from playwright.sync_api import expect, sync_playwright

from support import REPOSITORY, eventually

TOKEN = "made-up-test-token"
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# The Python module that serves the pages, and where each such module shows a notebook.
FRONTEND = os.environ.get("LOBSTER_NB_TEST_FRONTEND", "jupyterlab")
NOTEBOOK_PAGES = {
    "jupyterlab": "lab/workspaces/{name}/tree/{name}.ipynb",
    "notebook": "notebooks/{name}.ipynb",
}
expect.set_options(timeout=60_000)


@contextmanager
def running_lab(chromium, folder, frontend=FRONTEND):
    """Yields a function that writes a notebook of these cells and opens it."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url, root = f"http://127.0.0.1:{port}", folder / "project"
    (root / "workflows").mkdir(parents=True)
    env = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"IPYTHONDIR": str(folder / "ipython"), "LOBSTER_STATE_DIR": str(folder / "state")}
    # JUPYTER_PATH is searched first, so this checkout's extension wins over an installed copy.
    shutil.copytree(REPOSITORY / "labextension", folder / "share/labextensions/lobster-nb")
    env["JUPYTER_PATH"] = str(folder / "share")
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *(f"--IdentityProvider.token={TOKEN}", "--LabApp.expose_app_in_browser=True"),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--JupyterNotebookApp.expose_app_in_browser=True",
    ]
    with (folder / "lab.log").open("w") as log:
        argv = [sys.executable, "-m", frontend, *options]
        server = subprocess.Popen(argv, cwd=root, env=os.environ | env, stdout=log, stderr=log)

    def is_up():
        with suppress(httpx.HTTPError):
            return httpx.get(f"{url}/api", trust_env=False).is_success

    try:
        eventually(is_up, 120)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
            yield lambda *cells: Notebook(browser, url, root, cells, frontend)
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait()


class Notebook:
    def __init__(self, browser, url, root, cells, frontend):
        self.root, self.name = root, f"n{os.urandom(4).hex()}"
        self.path = root / f"{self.name}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.path)
        self.page = browser.new_page(viewport={"width": 1280, "height": 2400})
        self.page.set_default_timeout(60_000)
        address = NOTEBOOK_PAGES[frontend].format(name=self.name)
        self.page.goto(f"{url}/{address}?token={TOKEN}")
        self.wait_until_idle()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.evaluate(f"{KERNEL}?.shutdown()")
        self.page.close()

    def wait_until_idle(self):
        self.page.wait_for_function(
            f"{KERNEL}?.connectionStatus == 'connected' && {KERNEL}.status == 'idle'"
        )

    def do(self, command, args=None):
        self.page.evaluate(
            "([name, args]) => { jupyterapp.commands.execute(name, args) }", [command, args or {}]
        )

    def run_all(self):
        self.do("notebook:run-all-cells")

    def run_cell(self, index):
        self.page.evaluate(f"jupyterapp.shell.currentWidget.content.activeCellIndex = {index}")
        self.do("notebook:run-cell")

    def active_cell(self):
        return self.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex")

    def edit(self, index, text):
        self.page.evaluate(
            """([index, text]) => jupyterapp.shell.currentWidget.content.model.cells
                .get(index).sharedModel.setSource(text)""",
            [index, text],
        )

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_until_idle()

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return self.path.read_text()

    def output(self, index):
        return (
            self.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".jp-Cell-outputArea")
        )

    def button(self, index, name):
        return self.output(index).get_by_role("button", name=name)

    def shows(self, index, text):
        expect(self.output(index)).to_contain_text(text, use_inner_text=True)
