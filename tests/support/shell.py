"""Running cells in a real IPython shell, and reading what they display."""

import os
from textwrap import dedent
from types import SimpleNamespace

WIDGET = "application/vnd.jupyter.widget-view+json"


class Shell:
    def __init__(self, ipython):
        self.ipython, self.variables = ipython, ipython.user_ns
        self.outputs = []
        ipython.display_pub.publish = self._publish
        self.run("%load_ext lobster_nb\nfrom lobster_nb import Mocks, mock")

    def _publish(self, data, metadata=None, transient=None, update=False, **_):
        name = (transient or {}).get("display_id")
        if not update:
            self.outputs.append(SimpleNamespace(data=data, metadata=metadata, name=name))
            return
        for output in self.outputs:
            if output.name == name:
                output.data = data

    def attempt(self, cell, cell_id=None):
        self._first = len(self.outputs)
        result = self.ipython.run_cell(dedent(cell), cell_id=cell_id or os.urandom(4).hex())
        outputs = self.outputs[self._first :]
        return CellOutput(outputs, result.error_before_exec or result.error_in_exec)

    def run(self, cell, cell_id=None):
        output = self.attempt(cell, cell_id)
        assert output.error is None, output.error
        return output


class CellOutput:
    def __init__(self, outputs, error):
        self.outputs, self.error = outputs, error

    def of_type(self, mime):
        return "\n".join(each.data[mime] for each in self.outputs if mime in each.data)

    @property
    def text(self):
        return self.of_type("text/plain")

    @property
    def html(self):
        return self.of_type("text/html")

    @property
    def widgets(self):
        def walk(widget):
            yield widget
            for child in getattr(widget, "children", ()):
                yield from walk(child)

        ids = [each.data[WIDGET]["model_id"] for each in self.outputs if WIDGET in each.data]
        return [part for model_id in ids for part in walk(open_widgets()[model_id])]

    @property
    def live_html(self):
        return "".join(each.value for each in self.widgets if type(each).__name__ == "HTML")

    def widget(self, description):
        return next(
            each for each in self.widgets if getattr(each, "description", "") == description
        )


def open_widgets():
    from ipywidgets.widgets import widget

    return widget._instances
