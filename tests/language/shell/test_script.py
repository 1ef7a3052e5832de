import pytest

from lobster_nb.language.shell.script import Script, plain_command


def test_a_plain_command_is_split_without_a_shell():
    assert plain_command("""git  'a b'c "$X/${Y}" \\\n -n""", {"X": "1 2"}) == [
        "git",
        "a bc",
        "1 2/",
        "-n",
    ]


@pytest.mark.parametrize("text", ["a | b", "a $X", "a *", "X=1 a", "if a", 'a "$PWD"', "a\nb", ""])
def test_anything_else_needs_a_shell(text):
    assert plain_command(text, {}) is None


@pytest.mark.parametrize(
    ("text", "quoting"),
    [
        ("echo 删 Z", "bare"), ("echo 'Z'", "single"), ('echo "Z"', "double"),
        ('echo "$(cat Z)"', "bare"), ("echo # Z", "comment"),
        ("cat <<E\nZ\nE", "double"), ("cat <<'E'\nZ\nE", "verbatim"),
    ],
)  # fmt: skip
def test_the_quoting_at_a_place(text, quoting):
    assert Script(text).quoting_at(text.index("Z")) == quoting


def test_variables_are_those_that_the_shell_reads():
    script = Script("""echo $a "${b}" '$c' \\$d $((e + 1))""")
    assert [variable.name for variable in script.variables] == ["a", "b", "e"]


@pytest.mark.parametrize(
    ("text", "is_set"),
    [
        ("x=1; echo $x", True), ("read x; echo $x", True), ("for x in 1; do echo $x; done", True),
        ("echo $x; x=1", False), ("x=1 a; echo $x", False), ("if a; then x=1; fi; echo $x", False),
    ],
)  # fmt: skip
def test_a_variable_counts_as_set_only_where_it_surely_is(text, is_set):
    script = Script(text)
    assert script.is_assigned(script.variables[0]) is is_set


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ('"$X/${Y}"', "x/y"),
        ('"${X}/$Y"', "x/y"),
        ("""a'b'"$X"c''""", "abxc"),
        ("""'$X'"'$Y'"/""", "$X'y'/"),
    ],
)
def test_a_word_may_mix_quotes_and_both_spellings_of_a_variable(word, value):
    assert plain_command(f"ls {word}", {"X": "x", "Y": "y"}) == ["ls", value]


@pytest.mark.parametrize("sign", ["&&", "||"])
def test_an_assignment_after_a_test_may_not_have_happened(sign):
    script = Script(f"a {sign} x=1; echo $x")
    assert not script.is_assigned(script.variables[0])
