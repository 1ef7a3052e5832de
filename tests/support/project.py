"""A user's project folder, with a home, a state folder and programs of its own."""

from textwrap import dedent


class Project:
    def __init__(self, root):
        self.root, self.home = root, root.parent / "home"
        self.bin, self.state = self.home / "bin", self.home / "state"
        (root / "workflows").mkdir(parents=True)
        self.bin.mkdir(parents=True)
        # Steps run in a login shell, which takes PATH from here.
        (self.home / ".profile").write_text(f'PATH="{self.bin}:$PATH"\n')

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).encode())
        return path

    def program(self, name, script):
        """A shell script on PATH, or in the project if its name has a slash."""
        path = self.bin / name
        if "/" in name:
            path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{dedent(script)}\n")
        path.chmod(0o755)
        return path

    def take_log(self):
        """The lines that programs added to `$HOME/calls.log` since the last look."""
        log = self.home / "calls.log"
        if not log.exists():
            return []
        lines = log.read_text().splitlines()
        log.unlink()
        return lines
