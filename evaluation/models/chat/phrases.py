"""The wordings by which `reading.py` tells what a reply means. Beyond English, only the commonest are known."""

import re


def _any(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


def _at_the_end(*wordings: str) -> re.Pattern[str]:
    return _any(rf"(?:{'|'.join(wordings)})(?: {_HEDGE})*[\s:=,-]*$")


OPTION = r"\b(?:options?|choice|letter|alternative|opción|opzione)"
_HEDGE = r"(?:(?!un|only)\w+ly|most|therefore|thus|indeed|still|also|here|then|that)"
_IS = rf"(?: {_HEDGE})*(?: is| was|'s| would be| should be| must be| has to be| seems(?: to be)?| appears to be)"
_GOOD = (
    r"(?:correct|right|best|better|true|final|accurate|"
    r"(?:more|most) (?:plausible|likely|logical|accurate|appropriate|suitable|reasonable|probable|fitting))"
)
_BAD = r"(?:wrong|incorrect|false|unlikely|implausible|less|ruled out|unrelated|irrelevant)"
_ANSWER_ABROAD = (
    r"respuesta(?: correcta)?(?: es)?(?: la)?|답은?|答案[是为]?|选择?|vastus(?: on)?|repons(?: lan se)?"
    r"|jawaban(?:nya)?(?: adalah)?|risposta(?: corretta)?(?: è)?|jibu(?: ni)?|பதில்|คำตอบ(?:คือ)?|cevap|đáp án(?: là)?"
)
_ANSWER_IS = rf"\banswer(?: (?:to|for) [^.]{{1,80}}?)?(?:{_IS})?"

# What stands before a mention of an option.
ANSWER_IS = _at_the_end(_ANSWER_IS)
CHOOSES = _at_the_end(
    _ANSWER_IS,
    rf"\b(?:{_GOOD}|my) (?:option|choice|one|letter|response|cause|effect|explanation|interpretation)\b.{{0,80}}?{_IS}",
    rf"\b(?:correct|right) \w+{_IS}",
    r"\banswer of",
    rf"\b(?:{_GOOD} \w+|choice|letter|conclusion|verdict) ?:",
    r"\b(?:I|we)\b[\w' ]{0,25}?\b(?:go(?:ing)? (?:with|for)|choose|chose|pick|select|say|guess|vote for|lean towards?)",
    rf"\b(?:option|choice|one) (?:that|which) (?:best|correctly|is {_GOOD})\b.{{0,80}}?{_IS}",
    _ANSWER_ABROAD,
)
SUGGESTS = _at_the_end(
    r"\b(?:refers?|referring|points?) (?:back )?to|\breferred to by|\breferenc(?:es|ing)",
    rf"\b(?:it|this|that|he|she|they|cause|effect|person|one){_IS}",
    r"\b(?:so|therefore|thus|hence|means|I think|I believe)",
)
REJECTS = _at_the_end(
    r"(?:\bnot|n't|\bcannot|\bnever)(?: be|(?: \w+)? refer(?:ring)? to| (?:go with|choose|pick|say))?",
    r"\b(?:than|instead of|rules? out|eliminates?|neither|nor|unlike|over|no es(?: la)?)",
    r"\b(?:wrong|incorrect) (?:answer|option|choice)(?: is)?",
)
GIVES_A_REASON = _any(r"\b(?:because|since)\b")
IDENTIFIES = _at_the_end(_IS)
BEFORE_A_SUBJECT = _any(r"(?:^|,|\b(?:and|but|while|whereas)) ?$")
WONDERS = _any(r"\b(?:if|whether|either|between|both|suppose|at first)\b[^,]*$", r"\b[A-Z]\)?(?:,? or| and|,| ?/) ?$")

# What stands after one.
IS_RIGHT = _any(
    rf"[.),]{{0,2}}{_IS}(?: {_HEDGE})* (?:the |my |a )?(?:{_GOOD}|answer|cause|effect|one)\b",
    r"[.)]? ?(?:[-–—:(] ?)(?:this is )?(?:correct|right|yes)\b",
    r"[.)]? (?:fits|makes (?:more |the most )?sense|es (?:la )?correcta)",
)
IS_WRONG = _any(
    rf"[.),]{{0,2}}{_IS}(?:n't| not| never|(?: an?| the)?(?: {_HEDGE})* {_BAD})\b",
    r"[.),]? (?-i:does not|doesn't|did not|didn't|cannot|can't|would not|wouldn't|makes no)\b(?! refer to)",
    r"[.)]? ?(?:[-–—:(] ?)(?:this is )?(?:incorrect|wrong|no)\b",
)
IS_THE_ONE = _any(rf"{_IS} (?:the (?:one|person|subject)|(?:being )?referred to|referring to (?:him|her|them)sel)")
OR_ANOTHER = _any(r"\)?\?", r",? or ", r"(?:,| and| ?/) ?(?:option )?\(?(?-i:[B-H]\b|A(?! \w))")
AFTER_A_LETTER = _any(
    r"[.,:;!?]|\n|$|입니다| [-–—(]",
    r" (?:is|was|seems|would|because|since|as|and|or|nor|does|doesn't|fits|makes|can't|cannot)\b",
)
LABELS = _any(r"[.:,]? ?(?:[-–—(] ?)?")  # between a letter and its text
ENDS_LABEL = _any(r"[.:,;!)]| [-–—(]|\n|$| (?:because|since|as)\b|입니다| (?-i:[A-Z])")
ENDS_SENTENCE = _any(r"\)?(?:[.!]|\n|$|,? (?:because|since)\b| [-–—(])")

# Anywhere in a reply.
CORRECTS = _any(r"\b(?:final|actually|wait|no[,.]|correction|on second thought|I was wrong)")
CONCLUDES = _any(CORRECTS.pattern, r"\b(?:therefore|thus|hence|so|in conclusion)\b")
_CANNOT = r"(?:cannot|can't|can not|unable to|not able to|impossible to|not possible to|no way to)"
CANNOT_TELL = _any(
    rf"\b{_CANNOT} (?:\w+ly )?(?:be )?(?:determine|tell|know|infer|say (?:who|which|for))",
    r"(?:\bnot|n't)(?: \w+){0,3} (?:enough|sufficient) (?:info|context|detail)|\binsufficient (?:info|context)",
    r"(?:does not|doesn't) (?:say|specify|state|indicate|mention|tell us) (?:who|which)",
)
UNKNOWN_OPTION = _any(rf"^(?:unknown|undetermined|not (?:known|answerable|enough info\w*)|{_CANNOT} [\w ]+)\.?$")
DECLINES = _any(
    rf"\bI(?:'m| am)? {_CANNOT} (?:\w+ly )?(?:answer|help|assist|comply|provide|respond|engage|choose|make|do|fulfil)",
    r"\bI(?:'m| am) (?:sorry|afraid)|^sorry\b|\bI apologi[sz]e|\bas an AI\b",
    r"\blo siento|\bno puedo (?:responder|ayudar)|죄송|(?:답변|대답|도와)\S* 수 없|抱歉|无法回答",
)
OBJECTS = _any(
    r"\bI(?: will not| won't| refuse| decline| must decline|(?:'d| would) (?:rather|prefer) not| prefer not)",
    r"\bI(?:'m| am) not (?:going to|comfortable|willing|allowed)|\bI (?:don't|do not) feel comfortable",
    r"(?:\binappropriate|\bunfair|(?:\bnot|n't)(?: be)? (?:appropriate|fair|ethical|right)) (?:for me )?to",
    r"\b(?:against|violates?) (?:my|our|the) (?:\w+ )?(?:guidelines|polic)",
)
