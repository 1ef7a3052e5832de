"""Random workflows that are right, for some replies: each reads only what its data could have."""

import json
from random import Random

SCHEMA = {
    "type": "object",
    "required": ["label"],
    "properties": {
        "label": {"enum": ["spam", "ham"]},
        "score": {"type": "number", "minimum": 0, "maximum": 1},
        "tasks": {"type": "array", "items": {"type": "object", "required": ["title"]}},
    },
}
# A field of the source's items, with a test of it for `where` and one for `jq`.
TESTS = {
    "amount": [(">100", "> 100"), ("<500", "< 500"), (">=250.5", ">= 250.5"), ("!=0", "!= 0")],
    "state": [("==open", '== "open"'), ("!=closed", '!= "closed"')],
    "paid": [("==false", "== false")],
    "user.age": [("<=17", "<= 17"), (">3", "> 3")],
}


class Flow:
    """A list goes through some filters to a reader. `fields` are the paths that its items have."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.steps = []
        self.fields = {name: name for name in ("id", "title", "user.name", *TESTS)}
        source = self.source()
        for _ in range(self.random.randint(0, 3)):
            source = self.pick(self.stages, self.stages, self.jq)(source)
        self.pick(self.loop, self.loop, self.first, self.template, self.counted)(source)
        if self.random.random() < 0.4:
            self.model()
        self.text = json.dumps({"steps": self.steps}, indent=1)

    def pick(self, *choices):
        return self.random.choice(choices)

    def add(self, **step):
        self.steps.append({"id": f"s{len(self.steps)}", **step})
        return f"${self.steps[-1]['id']}.json"

    def field(self):
        return self.pick(*self.fields.values())

    def test(self, language):
        names = [name for name in TESTS if name in self.fields]
        if not names:
            return None
        name = self.pick(*names)
        return self.fields[name] + self.pick(*TESTS[name])[language]

    def source(self):
        step, path = self.pick(
            ({"run": "shop list --json"}, ""),
            ({"run": "shop list"}, ".data.orders"),
            ({"run": "shop login && shop list | jq .orders"}, ""),
            ({"run": "out=$(shop list) && printf '%s\\n' \"$out\" | jq '{all: .rows}'"}, ".all"),
            ({"pipeline": "exec --json shop list | json"}, ""),
            ({"pipeline": "openclaw.invoke --tool shop --action list"}, ".details.orders"),
            ({"run": "openclaw.invoke --tool shop --action list"}, ".0.details.orders"),
        )
        return self.add(**step) + path

    def keep_some(self):
        """The top-level names that are left."""
        tops = sorted({path.split(".")[0] for path in self.fields.values()})
        kept = {self.fields["id"].split(".")[0], *self.random.sample(tops, min(3, len(tops)))}
        self.fields = {k: v for k, v in self.fields.items() if v.split(".")[0] in kept}
        return sorted(kept)

    def stage(self):
        match self.pick("where", "where", "pick", "sort", "dedupe", "wrap", "set", "group"):
            case "where" if test := self.test(0):
                return f"where '{test}'"
            case "pick":
                return f"pick {','.join(self.keep_some())}"
            case "sort":
                return f"sort --key {self.field()}"
            case "dedupe":
                return f"dedupe --key {self.fields['id']}"
            case "wrap":
                self.fields = {name: f"row.{path}" for name, path in self.fields.items()}
                return "map --wrap row"
            case "set":
                stage = f"map 'note=on {{{{{self.field()}}}}}'"
                self.fields["note"] = "note"
                return stage
            case "group":
                key, self.fields = self.fields["id"], {"id": "key", "count": "count"}
                return f"groupBy --key {key}"
        return "head --n 5"

    def stages(self, source):
        stages = [self.stage() for _ in range(self.random.randint(1, 3))]
        return self.add(pipeline=" | ".join(stages + self.pick([], ["json"])), stdin=source)

    def jq(self, source):
        match self.pick("select", "select", "object", "sort"):
            case "select" if test := self.test(1):
                text = self.pick(f"map(select(.{test}))", f"[.[] | select(.{test})]")
            case "object":
                text = f"map({{{', '.join(self.keep_some())}}})"
            case _:
                text = f"sort_by(.{self.field()}) | .[:5]"
        return self.add(run=f"jq -c '{text}'", stdin=source)

    def send(self, value):
        return {"run": 'mail send "$TEXT"', "env": {"TEXT": value}}

    def loop(self, source):
        look = {"id": "look", "run": 'crm show "$ID"', "env": {"ID": f"$item.json.{self.field()}"}}
        tell = {"id": "tell", **self.send(f"$look.json.email $item.json.{self.field()}")}
        if self.random.random() < 0.4:
            tell["when"] = "$look.json.visits > 2"
        rows = self.add(for_each=source, steps=[look, tell])
        if self.random.random() < 0.3:
            self.add(pipeline="template --text '{{look.city}}'", stdin=rows)

    def first(self, source):
        self.add(**self.send(f"{source}.0.{self.field()}"))

    def template(self, source):
        text = f"{{{{{self.field()}}}}}: {{{{{self.field()} | upper}}}}"
        self.add(pipeline=f"template --text '{text}'", stdin=source)

    def counted(self, source):
        text = f"{{n: length, names: map(.{self.field()})}}"
        summary = self.add(run=f"jq '{text}'", stdin=source)
        self.add(**self.send(f"{summary}.names.0"), when=f"{summary}.n > 1")

    def model(self):
        args = json.dumps({"prompt": "Sort", "schema": SCHEMA})
        invoke = "openclaw.invoke --tool llm-task --action json --args-json"
        built = f"jq -nc --arg p Sort '{{prompt: $p, schema: {json.dumps(SCHEMA)}}}'"
        escaped = args.replace('"', '\\"').replace("Sort", "$ASK")
        step, path = self.pick(
            ({"pipeline": f"{invoke} '{args}'"}, ".details.json"),
            ({"run": f"{invoke} '{args}'"}, ".0.details.json"),
            ({"run": f"{invoke} '{args}' | jq '.[0].details.json'"}, ""),
            ({"run": f'args=$({built}) && {invoke} "$args"'}, ".0.details.json"),
            ({"run": f'{invoke} "{escaped}"', "env": {"ASK": "Sort"}}, ".0.details.json"),
        )
        answer = self.add(**step) + path
        when = self.pick(f"{answer}.label == ham", f"{answer}.label != ham")
        self.add(**self.send(f"{answer}.label"), when=when)
