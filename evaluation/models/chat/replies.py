"""Reads a chat model's reply: removes its thinking, and finds the option that it chose."""

import re
from collections.abc import Sequence

import numpy as np

from evaluation.models.requests import Answer

# The tags that open and close a reasoning model's thinking block.
THOUGHTS = {"<think>": "</think>", "[THINK]": "[/THINK]"}
# What leads up to a letter, in the languages of the benchmarks.
_ANSWER = (
    "answer|choice|letter|respuesta(?: correcta)?(?: es)?|답은?|答案是?|vastus(?: on)?|repons(?: lan se)?"
    "|jawaban(?:nya)?(?: adalah)?|risposta(?: corretta)?(?: è)?|jibu(?: ni)?|பதில்|คำตอบ(?:คือ)?|cevap|đáp án(?: là)?"
)
_WIDE_MARKS = str.maketrans("\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH COLON}\N{FULLWIDTH COMMA}", ".:,")


def without_thinking(reply: str) -> str:
    """Remove the thinking block. Its opening tag may be in the prompt, and an unclosed block leaves no reply."""
    for opening, closing in THOUGHTS.items():
        reply = reply.rpartition(closing)[2].partition(opening)[0]
    return reply.strip()


def chosen(answer: Answer, letters: Sequence[str]) -> int | None:
    """Which option the answer to a Choice names. None for a tie, a refusal, or a reply that names none or several."""
    if isinstance(answer, str):
        return _parsed(answer, letters)
    best = np.flatnonzero(answer == answer.max())
    return int(best[0]) if len(best) == 1 else None


def _parsed(reply: str, letters: Sequence[str]) -> int | None:
    text = re.sub(r"[*_`\"'“”$]|\\(?:boxed|text)|[{}]", "", reply).strip().translate(_WIDE_MARKS)
    letter = f"({'|'.join(map(re.escape, letters))})"
    first = text.partition("\n")[0]
    # "A" is also an article, so a letter counts only where its place or its punctuation marks it as an option.
    ends = r"(?=[.):,\]]|입니다|[ \t]*(?:\n|$)| +(?:[-–—(]|is\b|because\b))"
    named = rf"[(\[]?{letter}{ends}"
    stated = rf"(?i:{_ANSWER})(?: is| would be)?:?\s*(?i:option )?{named}"
    if re.search(rf"\b{letter}\)?(?:,? (?:or|and|nor) |, ?)\(?{letter}\b", first):
        return None
    alone = re.fullmatch(rf"\W*{letter}\W*", first, re.IGNORECASE)
    found = set(re.findall(stated, text)) or ({alone[1].upper()} if alone else set())
    found = found or set(re.findall(rf"^(?i:option )?{named}", text, re.MULTILINE))
    return letters.index(found.pop()) if len(found) == 1 else None
