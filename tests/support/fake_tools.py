"""The engine on its own: tools that touch nothing, and a way to run a text with them."""

from datetime import UTC, datetime
from pathlib import Path

from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.pipeline import run_inline
from lobster_nb.engine.ports import Caller, Cancel, Reply, Response
from lobster_nb.engine.workflow import WorkflowRunner
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source

ROOT = Path("/project")


class FakeTools:
    """Notes what the engine asks for.

    A command is known by its first word. `echo` prints the rest, `cat` prints its input, `fail`
    fails, and `hang` waits to be stopped. Each keyword adds a command, as a function of the caller.
    """

    gateway_url = "http://gateway.test"
    tie_seconds = 0.0

    def __init__(self, **programs):
        self.programs = programs
        self.response = Response(200, '{"ok": true, "result": []}')
        self.commands = []
        self.callers = []
        self.requests = []
        self.sleeps = []
        self.stored = {}

    def execute(self, command, caller):
        line = command.script or " ".join(command.argv)
        self.commands.append(line)
        self.callers.append(caller)
        name, _, rest = line.partition(" ")
        if name == "echo":
            return Reply(rest)
        if name == "cat":
            return Reply(command.stdin)
        if name == "fail":
            return Reply(stderr=rest, exit_code=1)
        if name == "hang":
            caller.cancel.sleep(20)
            raise AssertionError("nothing stopped the command")
        return self.programs[name](caller)

    def post(self, request, caller):
        self.requests.append(request)
        return self.response

    def stand_in(self, stdin, caller):
        return None

    def load(self, entry, caller):
        return self.stored.get(entry)

    def save(self, entry, text, caller):
        self.stored[entry] = text

    def sleep(self, seconds, cancel):
        self.sleeps.append(seconds)

    def now(self):
        return datetime(2030, 1, 1, tzinfo=UTC)


class Engine:
    """Runs one workflow or pipeline, and keeps its events and warnings."""

    def __init__(self, text, tools=None, *, env=None, children=None):
        self.program = load_program(Source.of_text(text), None)
        self.tools = tools or FakeTools()
        self.env = env or {}
        self.children = children or {}
        self.events = []
        self.warnings = []

    def run(self, args=None, *, resumed=None, reused=None):
        """The output or the pause. Each call starts afresh, as a new process would."""
        context = Context(
            tools=self.tools,
            root=ROOT,
            observe=lambda path, event: self.events.append((path, event)),
            load_child=self._load_child,
            caller=Caller((), self.env, {}, ROOT, Cancel()),
            meter=Meter(self.env, self.warnings.append),
            effects=Effects(),
        )
        if self.program.workflow is None:
            return run_inline(self.program, context, resumed, reused or {})
        runner = WorkflowRunner(self.program, args or {}, context, reused)
        if resumed:
            return runner.resume(*resumed)
        return runner.run()

    def resume(self, pause, answer):
        return self.run(resumed=(pause, answer))

    def seen(self, kind):
        """The events of this kind, in order."""
        return [event for _, event in self.events if isinstance(event, kind)]

    def _load_child(self, parent, name):
        return load_program(Source.of_file(self.children[name], ROOT / name, name), None)


def steps(*lines, head=""):
    """A workflow's text. Each line is the inside of one step's braces."""
    return head + "\nsteps:\n" + "".join(f"  - {{{line}}}\n" for line in lines)
