"""Hypothesis strategies for Lobster's language. Their commands only print."""

import json

from hypothesis import strategies as st

from lobster_nb.language.pipeline import quote


def one_of(*values):
    return st.sampled_from(values)


def joined(part, separator=" ", **sizes):
    return st.lists(part, **sizes).map(separator.join)


def spelt(pattern, *parts):
    return st.tuples(*parts).map(lambda values: pattern.format(*values))


KEYS = one_of("a", "b", "n", "0", "10", "2", "length", "é")
TEXTS = one_of(
    *(
        "",
        " ",
        "a",
        "B",
        "5",
        " 5 ",
        "05",
        "1e3",
        "0x10",
        "-0",
        "true",
        "null",
        "a,b",
        "x y",
        "1,2",
    ),
    *(
        "中文",
        "🦞",
        "～",
        "ß",
        "a\nb",
        "it's",
        'say "hi"',
        "$a.json",
        "${x}",
        "\\",
        "[1]",
        "Infinity",
    ),
    *("2026-03-04", "2026-03-04T05:06:07.8+02:00", "Tue, 03 Mar 2026 10:00:00 GMT", "\xa0", "$&"),
)
NUMBERS = one_of(0, -0.0, 1, -1, 2, 5, 10, 2.5, -2.5, 1.005, 1e21, 1e-7, 1e16, 2**53 + 2, 1e-5, 0.1)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
ITEMS = st.lists(st.dictionaries(KEYS, VALUES, max_size=4) | VALUES, max_size=6)
PATHS = joined(one_of("a", "b", "n", "0", "10", "length"), ".", min_size=1, max_size=2)
FILTERS = one_of(
    *("upper", "lower", "trim", "first", "last", "length", "json", "string", "round", "round 2"),
    *("truncate 1", "truncate -1", "truncate", "split", 'split ""', "split ' '", "join", "join +"),
    *("default x", "default", 'replace a "$&$&"', 'replace "" -', "replace 5", 'join "|"'),
)
# JavaScript also finds dates in text such as "a 5", which is a listed difference.
DATES = one_of("{{t | date}}", '{{t | date "YYYY/MM/DD HH:mm:ss"}}')
PLACEHOLDERS = spelt(
    "{{{{{}{}}}}}",
    PATHS | one_of(".", "this", " a ", ""),
    joined(spelt(" | {}", FILTERS), "", max_size=3),
)
TEMPLATES = joined(PLACEHOLDERS | one_of("x", "{", "}", " "), "", min_size=1, max_size=3)
OPERANDS = one_of(
    "5", "a", "true", "false", "null", "0", "-1", "2.5", "1,2", "x y", "0x10", " ", "🦞", "="
)
STAGES = st.one_of(
    spelt("{}{}{}", PATHS, one_of("=", "==", "!=", "<", "<=", " > ", ">="), OPERANDS).map(
        lambda test: f"where {quote(test)}"
    ),
    spelt("pick {}", joined(KEYS, ",", min_size=1, max_size=3)),
    spelt("head {}", one_of("", "--n 1", "--n=2", "--n 1.5", "--n", "--n x", "--n ''", "3")),
    spelt(
        "{} {}",
        one_of("sort", "sort --desc", "dedupe", "groupBy"),
        one_of("") | spelt("--key {}", PATHS),
    ),
    spelt("map {} {}", one_of("--wrap", "--unwrap"), KEYS),
    spelt("map {}={} {}", KEYS, TEMPLATES.map(quote), one_of("", "--wrap w", "b={{a}}")),
    TEMPLATES.map(lambda text: f"template --text {quote(text)}"),
    spelt("exec {} --stdin {} cat", one_of("", "--json"), one_of("raw", "json", "jsonl")),
    one_of("json", "table", "email.triage --limit 2", "gog.gmail.send --dry-run"),
)
GATE_STAGES = one_of(
    "approve",
    "approve --preview-from-stdin --limit 2",
    "approve --prompt",
    "ask --subject-from-stdin",
)
PIPELINES = joined(STAGES | STAGES | STAGES | GATE_STAGES, " | ", min_size=1, max_size=4)
WORDS = joined(one_of(*"ab '\"\\$`\n=", "--x", "\\'", '\\"', "é"), "", max_size=10)

FIELDS = one_of("json", "stdout", "approved", "skipped", "error", "errorMessage", "response", "id")


def references(*ids):
    return spelt(
        "${}.{}", one_of(*ids), FIELDS | spelt("json.{}", PATHS) | one_of("json", "json.00")
    )


def conditions(*ids):
    literals = one_of("5", "-0", "0", "2.5", "true", "false", "null", "a", '"5"', "''", "'it\\'s'")
    atoms = references(*ids) | references(*ids) | literals
    signs = one_of("==", "!=", "<", "<=", ">", ">=", "&&", "||")
    return st.recursive(
        spelt("{} {} {}", references(*ids), signs, atoms) | atoms,
        lambda inner: (
            spelt("{} {} {}", inner, signs, inner) | spelt("!{}", inner) | spelt("({})", inner)
        ),
        max_leaves=4,
    )


def _actions(ids):
    mentions = joined(references(*ids) | one_of("${x}", "${y}", "$x", "-", "$z.json"), max_size=3)
    work = st.one_of(
        one_of("cat", "cat; exit 3", "echo oops >&2; exit 1", 'printf %s "$V $LOBSTER_ARG_X"').map(
            lambda text: {"run": text}
        ),
        mentions.map(lambda text: {"command": f"cat <<'END'\n{text}\nEND"}),
        joined(STAGES, " | ", min_size=1, max_size=2).map(lambda text: {"pipeline": text}),
    )
    optional = {
        "stdin": references(*ids) | one_of("$a.json") | mentions | VALUES,
        "env": st.fixed_dictionaries({"V": mentions | NUMBERS}),
    }
    guarded = st.just({}) | st.just({}) | st.fixed_dictionaries({"when": conditions(*ids)})
    parts = st.tuples(work, st.fixed_dictionaries({}, optional=optional), guarded)
    return parts.map(lambda each: each[0] | each[1] | each[2])


@st.composite
def workflows(draw):
    steps = [{"id": "a", "run": "cat", "stdin": json.dumps(draw(ITEMS | VALUES))}]
    for name in "bcd"[: draw(st.integers(1, 3))]:
        ids = [step["id"] for step in steps]
        step = draw(_actions(ids))
        shared = {key: step[key] for key in ("when", "env") if key in step}
        match draw(
            one_of("plain", "plain", "gate", "bare gate", "loop", "parallel", "input", "child")
        ):
            case "gate":
                step["approval"] = draw(
                    one_of(True, "required", "Go?", {"prompt": "Go?", "items": [1]})
                )
            case "bare gate":
                step = {"approval": True, "stdin": step.get("stdin"), **shared}
            case "loop":
                body = [{"id": "s", **draw(_actions([*ids, "item", "index"]))}]
                step = {"for_each": "$a.json", "steps": body, **shared}
            case "parallel":
                # Branches must not share items, since `map` changes them as the others read.
                branches = [{"id": f"{name}1", **step}, {"id": f"{name}0", "run": "echo 1"}]
                step = {"parallel": {"branches": branches}, **shared}
            case "input":
                step = {"input": {"prompt": "?", "responseSchema": {}}, **shared}
            case "child":
                step = {
                    "workflow": "child.lobster",
                    "workflow_args": {"x": step.get("stdin")},
                    **shared,
                }
        policy = draw(one_of("stop", "stop", "continue", "skip_rest"))
        steps.append({"id": name, **step, "on_error": policy})
    return {"args": {"x": {"default": draw(VALUES)}, "y": {}}, "env": {"V": "top"}, "steps": steps}


SCALARS = joined(
    one_of(
        *"a1 0.-+e:#'\"\\,[]{}!&*|>~?_xo",
        "true",
        "null",
        ".inf",
        "\\ud83e\\udd9e",
        "é",
        "\u2028",
        "\n   ",
        "\n ",
    ),
    "",
    max_size=5,
)
