"""Following a message's advice, on the rule's own example, never leads to another warning."""

import re
from collections import Counter

import pytest
import yaml
from support import REPOSITORY

from lobster_nb import lint, run
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language.source import Source
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

CASES = yaml.safe_load((REPOSITORY / "tests/data/lint_cases.yaml").read_text())
# A message that quotes what is wrong, or points at a reference, and spells out its replacement.
ADVICE = re.compile(
    r"(?:[Ww]rite|Did you mean) `(?P<new>[^`…]+)`( in place of `(?P<old>.+)`)?[.?]$"
)
ENV = re.compile(r"`env: \{(\w+): (.*?)\}`")
REFERENCE = re.compile(r"\$\{[^}]*\}|\$[\w.]+(?:\[\d+\])?")


def followed(text, finding):
    """The text with the advice taken, or None if that needs a person."""
    advice = ADVICE.search(finding.message)
    if advice is None or "$" not in advice["new"]:
        return None
    if advice["old"]:
        return text.replace(advice["old"], advice["new"]) if advice["old"] in text else None
    offset = sum(map(len, text.splitlines(True)[: finding.line - 1])) + finding.column - 1
    wrong = [each for each in re.findall("`(.*?)`", finding.message) if each]
    wrong = [each for each in wrong if text.startswith(each, offset)]
    if reference := REFERENCE.match(text, offset):
        wrong.append(reference[0])
    linted = LintedText(Source.of_text(text))
    holders = [each for each in linted.texts if each.node.start <= offset < each.node.end]
    if not (wrong and holders):
        return None
    step, node = holders[0].step, holders[0].node
    start = next(index for index in range(len(node.value)) if node.offset_of(index) >= offset)
    edits = splice.edit_string(node, [Edit(start, start + max(map(len, wrong)), advice["new"])])
    if entry := ENV.search(finding.message):
        edits = [*edits, splice.add_env(step.node, {entry[1]: entry[2].strip('"')})]
    return splice.apply(text, edits)


def warnings(text):
    return Counter(each.rule for each in lint(text) if each.severity != "hint")


@pytest.mark.usefixtures("project")
def test_advice_leads_to_no_other_warning():
    tried, misleading = 0, []
    for text in (case["text"] for cases in CASES.values() for case in cases):
        for finding in lint(text):
            after = followed(text, finding)
            if after is None:
                continue
            tried += 1
            if warnings(after) - warnings(text):
                misleading.append(f"{finding.message}\n{after}{warnings(after)}")
    assert not misleading, "\n\n".join(misleading)
    assert tried >= 35


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        ("run: post {{ channel }}", 'Write `"$LOBSTER_ARG_CHANNEL"`.'),
        ("run: post ${chanel}", 'Write `"$LOBSTER_ARG_CHANNEL"`.'),
        ('run: post "to {{ channel }}s"', "Write `${LOBSTER_ARG_CHANNEL}`."),
        ("run: post 'to {{ channel }}'", """Write `'"$LOBSTER_ARG_CHANNEL"'`."""),
        ("pipeline: llm.invoke --prompt $channel --provider pi", "Pass `${channel}` in `stdin:`."),
        ("run: cat\n  stdin: to $channel", "Write `${channel}`."),
    ],
)
def test_advice_on_an_arg_fits_its_place(step, advice):
    text = f"args: {{channel: {{default: news}}}}\nsteps:\n- id: a\n  {step}\n"
    [finding] = lint(text)
    assert finding.message.endswith(advice)
    if advice.startswith("Write"):
        assert lint(followed(text, finding)) == []


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "step",
    [
        "run: printf %s {{ channel }}",
        "run: printf %s ${chanel}",
        "run: printf %s ${channel}",
        'run: printf %s "${channel}"',
        "run: printf %s '${channel}'",
        "run: printf %s '{{ channel }}'",
        "run: printf %s '$LOBSTER_ARG_CHANNEL'",
        "run: cat\n  stdin: $channel",
    ],
)
def test_a_workflow_that_took_the_advice_passes_an_awkward_value_whole(step):
    text, value = f"args: {{channel: {{default: news}}}}\nsteps:\n- id: a\n  {step}\n", "it's  $5 *"
    [finding] = lint(text)
    assert run(followed(text, finding), args={"channel": value}).output == [value]
