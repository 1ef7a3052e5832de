"""A stand-in for `sandbox-exec`. Landlock enforces the folder and the ports that the profile grants."""

import os
import re
import socket
import sys
from pathlib import Path

from lobster_nb.tools.box import agent, kernel

define, parameter, option, profile, *command = sys.argv[1:]
assert (define, option) == ("-D", "-p")
name, _, folder = parameter.partition("=")
assert f'(allow file-write* (subpath (param "{name}")))' in profile
ports = map(
    int, re.findall(r'\(allow network-outbound \(remote tcp "localhost:(\d+)"\)\)', profile)
)
code = kernel.filter_beside_landlock(watches_all=False)
line, _other_end = socket.socketpair()
rules = kernel.landlock_rules(Path(folder), ports)
agent._Agent(None).restrict(line, [rules], code.system_call, code.alone, code.alone)
os.execv(command[0], command)
