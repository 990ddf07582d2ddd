"""Whether an explanation only says its cause or its effect again."""

from difflib import SequenceMatcher

from evaluation.causal.words import content_words, lemmas

MOST_NEW, LEAST_REPEATED = 0.25, 0.75


def restates(cause: str, effect: str, explanation: str) -> bool:
    """It repeats most of one sentence in order, and adds next to nothing. A general truth drops the particulars."""
    own = content_words(explanation)
    if len(own - content_words(f"{cause} {effect}")) >= MOST_NEW * len(own) > 0:
        return False
    return any(_repeated(lemmas(sentence), lemmas(explanation)) >= LEAST_REPEATED for sentence in (cause, effect))


def _repeated(sentence: list[str], explanation: list[str]) -> float:
    blocks = SequenceMatcher(None, sentence, explanation, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(1, len(sentence))
