import pytest

from lobster_nb.language.shell.script import plain_command, read_script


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
        ('echo "`cat Z`"', "bare"), (r"echo `a \$b \$c \$d 'Z'`", "single"), ("a $((Z))", "double"),
        ("case a in a) b;; esac # it's\nZ", "bare"), ("a=(b # it's\n) Z", "bare"),
        ("cat <<E\nZ\nE", "double"), ("cat <<'E'\nZ\nE", "verbatim"),
    ],
)  # fmt: skip
def test_the_quoting_at_a_place(text, quoting):
    assert read_script(text).quoting_at(text.index("Z")) == quoting


def test_variables_are_those_that_the_shell_reads():
    script = read_script("""echo $a "${b}" '$c' \\$d $((e + 1))""")
    assert [variable.name for variable in script.variables] == ["a", "b", "e"]


@pytest.mark.parametrize(
    ("text", "is_set"),
    [
        ("x=1; echo $x", True), ("read x; echo $x", True), ("for x in 1; do echo $x; done", True),
        ("echo $x; x=1", False), ("x=1 a; echo $x", False), ("if a; then x=1; fi; echo $x", False),
    ],
)  # fmt: skip
def test_a_variable_counts_as_set_only_where_it_surely_is(text, is_set):
    script = read_script(text)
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
    script = read_script(f"a {sign} x=1; echo $x")
    assert not script.is_assigned(script.variables[0])


@pytest.mark.parametrize(
    ("text", "offsets"),
    [
        ("echo it's", [7]), ('a "b', [2]), ("a `b", [2]), ("a $'b\\'", [3]), ('a "$(b \'c)"', [7, 2]),
        ("a # it's", []), ("cat <<E\nit's\nE", []), ("a \"it's\" \\' ''", []),
    ],
)  # fmt: skip
def test_a_quote_that_is_never_closed_is_found(text, offsets):
    assert read_script(text).unclosed_quotes == offsets


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("if a; then b; elif c; then d; else e; fi >f", "a b c d e"),
        ("for x in y $(a); do b; done; for x do c; done; for ((;;)) { d; }", "a b c d"),
        ("case $(a) in (esac) b;; x|y) c;& *) d\nesac; e", "a b c d e"),
        ("f() { a; }; function g { b; }; [[ x < $(c) && y ]] && ! time -p d", "a b c d"),
        ("cat <<E; a\n$(b) `c \\`d\\``\nE\ne", "cat a b d c e"),
    ],
)
def test_commands_are_found_in_every_construct(text, names):
    assert [command.name for command in read_script(text).commands] == names.split()


def test_text_that_nests_too_deeply_is_read_as_far_as_it_goes():
    script = read_script("a; " + "$(" * 500)
    assert script.is_too_deep and script.commands[0].name == "a"
