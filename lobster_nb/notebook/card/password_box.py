"""A password box whose text never reaches the notebook's file.

Jupyter can save the state of every widget with the notebook, and the text of an ordinary password
box is part of its state. This one sends what is typed as a message, which nothing stores.
"""

from __future__ import annotations

from typing import Any

import anywidget
import traitlets

_SCRIPT = """
export default {
  render({ model, el }) {
    const box = Object.assign(document.createElement("input"), {
      type: "password",
      autocomplete: "off",
      placeholder: model.get("placeholder"),
    });
    const update = () => {
      box.setAttribute("aria-label", model.get("description"));
      box.disabled = model.get("disabled");
    };
    update();
    model.on("change:description change:disabled", update);
    box.addEventListener("input", () => model.send({ typed: box.value }));
    el.classList.add("jupyter-widgets", "widget-inline-hbox", "widget-text");
    el.append(box);
  },
};
"""


class PasswordBox(anywidget.AnyWidget):
    _esm = _SCRIPT
    description = traitlets.Unicode().tag(sync=True)
    disabled = traitlets.Bool().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder)
        self.value = ""  # no trait, and so no part of the state
        self.on_msg(self._note_typing)

    def _note_typing(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        self.value = str(message.get("typed", self.value))
