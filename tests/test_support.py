import pytest

from tests.support import tiny


@pytest.mark.parametrize("style", ["plain", "wordpiece"])
def test_a_tiny_tokenizer_is_the_same_in_every_run(style):
    first, second = (tiny.tokenizer.__wrapped__(style) for _ in range(2))
    assert first.get_vocab() == second.get_vocab() and len(first) == tiny.VOCABULARY
    assert set(first.get_added_vocab()) == set(tiny.SPECIAL.values())
