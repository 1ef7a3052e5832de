import pytest

from lobster_nb.tools.recorded.wildcards import fits, widened


@pytest.mark.parametrize(
    ("first", "second", "pattern"),
    [
        ("kill 41207 now", "kill 41299 now", "kill __ANY__ now"),
        ("out/run-ab12.txt", "out/run-ab99.txt", "out/run-__ANY__.txt"),
        ("GET /a?t=0.51&n=1", "GET /a?t=0.59&n=1", "GET /a?t=__ANY__&n=1"),
        ({"n": 1, "m": [2]}, {"n": 5, "m": [2]}, {"n": "__ANY__", "m": [2]}),
        ("rm --dry x", "rm --force x", "rm --dry x"),
        ("rm a", "rm b c", "rm a"),
        ([1], [2, 3], [1]),
    ],
)
def test_a_wildcard_covers_the_whole_part_that_differs_and_no_more(first, second, pattern):
    assert widened(first, second) == pattern


@pytest.mark.parametrize(
    ("stored", "good", "bad"),
    [
        ("rm __ANY__", "rm /a/b", "rm a b"),
        ("rm\x1f__ANY__", "rm\x1f-5", "rm\x1f-rf"),
        ("orders/__ANY__", "orders/7", "orders/7/refund"),
        ("a?id=__ANY__", "a?id=7", "a?id=7&force=1"),
        ('{"n":"__ANY__"}', '{"n":7}', '{"n":7,"m":8}'),
        ("__REDACTED_KEY__ x-__ANY__", "s3 x-1", "s3 y-1"),
    ],
)
def test_a_wildcard_never_fits_an_option_or_further_words(stored, good, bad):
    assert fits(stored, good)
    assert not fits(stored, bad)
