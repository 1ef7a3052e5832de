import pytest

from lobster_nb.language.source import Source


@pytest.mark.parametrize("text", ["# c\nname: x", "{}", "```yaml", "steps：", "oops\nsteps:"])
def test_text_that_is_a_workflow(text):
    assert not Source.of_text(text).is_pipeline


@pytest.mark.parametrize("text", ["ls | head", "# steps: 1\nls", "curl http://a.test"])
def test_text_that_is_a_pipeline(text):
    assert Source.of_text(text).is_pipeline


def test_places_count_from_the_first_line_whatever_the_line_ends():
    source = Source.of_text("\ufeffab\r\ncd", "cell", first_line=2)
    assert source.place(4) == ("cell", 3, 2)
    assert [source.line_at(1), source.line_at(4)] == ["ab", "cd"]
