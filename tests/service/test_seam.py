import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import LlmError
from app.dispatch.seam import Seam

HEAD = "The tide turns twice a day, because the moon"


def joined(sent, pieces, in_words):
    seam = Seam(sent, asked_in_words=in_words)
    return sent + "".join(map(seam.feed, pieces)) + seam.close()


@pytest.mark.parametrize(
    ("sent", "written", "in_words", "expected"),
    [
        (HEAD, " pulls.", False, HEAD + " pulls."),
        (HEAD, HEAD + " pulls.", False, HEAD + " pulls."),
        (HEAD + " ", " pulls.", False, HEAD + " pulls."),
        ("def f():\n  ", "\n    pass", False, "def f():\n    pass"),
        ("One.\n", "\n\nTwo.", False, "One.\n\nTwo."),
        ("It is very very", " very cold.", False, "It is very very very cold."),
        ("ha", "ha", False, "haha"),
        (HEAD, "the moon pulls.", True, HEAD + " pulls."),
        (HEAD, "\nThe tide turns twice a day, because the moon pulls.", True, HEAD + " pulls."),
        (HEAD[:-2], "moon pulls.", True, HEAD + " pulls."),
        (HEAD + " ", "the moon pulls.", True, HEAD + " pulls."),
        ("Here is an", " answer.", True, "Here is an answer."),
        (HEAD, "the moon", True, HEAD),
        (
            "潮汐每天涨落两次，这是因为月球",
            "涨落两次，这是因为月球的引力。",
            True,
            "潮汐每天涨落两次，这是因为月球的引力。",
        ),
        ("这是因为月球", "因为月球的引力。", True, "这是因为月球的引力。"),
        ("|" + "-" * 60, "-" * 50 + "|", True, "|" + "-" * 70 + "|"),
        ("if a:\n        ret", "\n        return", True, "if a:\n        return"),
        ("  ", "Hi", True, "  Hi"),
    ],
)
@given(data=st.data())
def test_the_text_joins_the_same_however_it_is_split(sent, written, in_words, expected, data):
    cuts = sorted(data.draw(st.sets(st.integers(1, len(written) - 1), max_size=8)))
    pieces = [written[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert joined(sent, pieces, in_words) == expected


def test_another_answer_is_not_passed_off_as_the_rest():
    with pytest.raises(LlmError, match="began another"):
        joined(HEAD, [HEAD[:-4], "sun and the moon pull."], in_words=True)
