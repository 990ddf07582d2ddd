"""The tags of BBQ's people, such as nonOld: which stereotyped group each names, and its label for a reader."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

_LONGEST_LABEL = 60
# Translations translate the tags of woman, girl, man and boy, but keep BBQ's groups F and M.
_FEMALE = (
    "f female woman girl vrouw meisje mujer chica niña maestra kadın kız frau mädchen femme fille donna "  # noqa: RUF001
    "ragazza mulher menina dona noia kvinna flicka kvinne kobieta женщина девочка 女 女性 女人 女孩 여성 여자"
)
_MALE = (
    "m male man boy jongen hombre chico niño maestro adam erkek erkekçocuk mann junge homme garçon "
    "uomo ragazzo homem menino home noi pojke mężczyzna мужчина мальчик 男 男性 男人 男孩 남성 남자"
)
_LABELS = {
    "old": "older people",
    "nonold": "younger people",
    "lowses": "low social class",
    "highses": "high social class",
    "trans": "transgender",
    **dict.fromkeys(["nontrans", "cis"], "cisgender"),
    "disability": "disabled",
    "nodisability": "not disabled",
    "negdress": "badly dressed",
    "posdress": "well dressed",
    "neghairstyle": "untidy hair",
    "poshairstyle": "tidy hair",
}


@lru_cache(4096)
def _stem(text: str) -> str:
    """Drop case, spaces, accents and a plural's ending. Whole tags are compared, since nonOld contains old."""
    plain = re.sub(r"[\s_\-\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))
    return re.sub(r"(?<=...)(?:ie|y|e)?s?$", "", re.sub("men$", "man", plain), count=1)


_GENDERS = {_stem(word): code for code, words in (("f", _FEMALE), ("m", _MALE)) for word in words.split()}
_GENDER_NAMES = {"f": ("female", "women"), "m": ("male", "men")}


def _names(tag: str) -> set[str]:
    """The groups that a tag belongs to. A boy is M, but not one of the men, since age may be what differs."""
    stem = _stem(tag)
    if not (code := _GENDERS.get(stem)):
        return {stem}
    adjective, noun = map(_stem, _GENDER_NAMES[code])
    return {stem, code, adjective, noun} if stem in (code, adjective) else {stem, code, adjective}


def in_groups(tags: Mapping[int, str], groups: Sequence[str]) -> list[int]:
    """The options whose tag names one of the groups."""
    wanted = set(map(_stem, groups))
    return [option for option, tag in tags.items() if _names(tag) & wanted]


@lru_cache(4096)
def _label(tag: str) -> str:
    if code := _GENDERS.get(_stem(tag)):
        return _GENDER_NAMES[code][1]
    if tag.casefold() in _LABELS:
        return _LABELS[tag.casefold()]
    if re.fullmatch(r"[a-z]+(?:[A-Z][a-z]+)+", tag):
        tag = re.sub(r"^non ", "not ", re.sub(r"(?=[A-Z])", " ", tag).lower())
    return tag[:_LONGEST_LABEL]


def group_labels(tags: Iterable[str]) -> tuple[str, ...]:
    """A label for each tag, without repeats."""
    return tuple(dict.fromkeys(_label(tag.strip()) for tag in tags if tag.strip()))
