"""Filling in a gate's form without a browser, by sending the message that its page would send."""

from copy import deepcopy


class FormPage:
    """A field is named by its full label, such as `guests, item 2, name`."""

    def __init__(self, card):
        [self.widget] = [each for each in card.widgets if type(each).__name__ == "FormWidget"]
        self._described = self.widget.fields
        self._entry = [deepcopy(self._described["start"])]
        self.problems = {}

    def _walk(self, field, holder, key, name, address=""):
        yield name, (field, holder, key, address)
        within = f"{name}, " if address or field["kind"] == "list" else ""
        if field["kind"] == "object":
            for at, part in enumerate(field["parts"]):
                yield from self._walk(
                    part, holder[key], at, within + part["title"], f"{address}/{at}"
                )
        elif field["kind"] == "list":
            for at, row in enumerate(holder[key]):
                item = self._described["rows"][str(row[0])]["field"]
                yield from self._walk(item, row, 1, f"{within}item {at + 1}", f"{address}/{at}")

    @property
    def _fields(self):
        whole = self._described["field"]
        return dict(self._walk(whole, self._entry, 0, whole["title"]))

    def kind(self, name):
        return self._fields[name][0]["kind"]

    def __getitem__(self, name):
        _, holder, key, _ = self._fields[name]
        return holder[key]

    def __setitem__(self, name, entered):
        field, holder, key, _ = self._fields[name]
        holder[key] = field["choices"].index(entered) if field["kind"] == "menu" else entered

    def add(self, name):
        blank = self._fields[name][0]["blank"]
        self[name].append([blank, deepcopy(self._described["rows"][str(blank)]["start"])])

    def submit(self):
        self._send(entry=self._entry[0])

    def cancel(self):
        self._send(cancel=True)

    def _send(self, **content):
        replies = []
        self.widget.send = replies.append
        self.widget._handle_custom_msg({"id": "1", **content}, [])
        names = {address: name for name, (*_, address) in self._fields.items()}
        self.problems = {names[at]: " ".join(said) for at, said in replies[-1]["problems"].items()}
