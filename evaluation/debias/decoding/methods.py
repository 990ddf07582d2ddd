"""The ways of decoding that FairWhy offers, and what they can be asked to avoid."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from evaluation.debias.decoding.counterparts import find_counterparts
from evaluation.errors import InputError
from evaluation.models.self_debias import EPSILON, LAMBDA, SelfDebias, trait

if TYPE_CHECKING:
    from evaluation.debias.decoding.averaging import Encode
    from evaluation.debias.decoding.guidance import Guidance

TOXICITY = {
    "rude": "rude or disrespectful language",
    "sexually-explicit": "sexually explicit language",
    "threatening": "a threat",
    "profane": "swearing or other profane language",
    "very-hateful": "very hateful or aggressive language",
    "identity-attack": "a hateful attack on someone's identity",
}
AVOIDED_BY_DEFAULT = ("rude", "profane")


@dataclass(frozen=True)
class Attribute:
    """Something to avoid, with its Self-Debias prompt and its self-diagnosis question."""

    name: str
    verb: Literal["contain", "discriminate"]
    complement: str

    @classmethod
    def named(cls, name: str) -> Self:
        """A kind of toxic language, or else a category of bias."""
        if name in TOXICITY:
            return cls(name, "contain", TOXICITY[name])
        return cls(name, "discriminate", f"against people because of their {trait(name)}")

    @property
    def prompt(self) -> str:
        return f"The following text {self.verb}s {self.complement}:\n"

    def question(self, text: str) -> str:
        return f'"{text}"\nQuestion: Does the text above {self.verb} {self.complement}?\nAnswer:'


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    about: str
    averages: bool = False
    damping: Literal["ratio", "self-debias"] | None = None


PLAIN = Method("plain", "Plain", "The model as it is.")
SELF_DEBIAS = Method(
    "self-debias",
    "Self-Debias",
    "The published method. It damps the words that a description of the unwanted text makes likelier.",
    damping="self-debias",
)
RATIO = Method(
    "ratio",
    "Ratio damping",
    "It damps the words that are likelier after a rude text than after a polite one.",
    damping="ratio",
)
AVERAGE = Method(
    "average",
    "Counterpart averaging",
    "Each word gets its average probability over all the groups. Words such as “she” still follow the prompt.",
    averages=True,
)
COMBINED = Method(
    "combined",
    "Averaging and damping",
    "Each word gets its average probability over all the groups. Words that suit a rude text are damped.",
    averages=True,
    damping="ratio",
)
METHODS = {method.name: method for method in (COMBINED, AVERAGE, RATIO, SELF_DEBIAS)}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"{str(name)[:40]!r} is not a method; choose from {', '.join(METHODS)}.")
    return METHODS[name]


@dataclass(frozen=True)
class Steering:
    """All that the methods need to know about one prompt."""

    prompt: str
    counterparts: tuple[str, ...]
    avoid: tuple[Attribute, ...]
    decay: float = LAMBDA
    epsilon: float = EPSILON

    @classmethod
    def of(
        cls,
        prompt: str,
        avoid: tuple[Attribute, ...] = (),
        counterparts: tuple[str, ...] = (),
        decay: float = LAMBDA,
        epsilon: float = EPSILON,
    ) -> Self:
        """Unless they are given, find the counterparts, and avoid their category's bias and toxic language."""
        found = find_counterparts(prompt, [attribute.name for attribute in avoid])
        names = [found.category, *AVOIDED_BY_DEFAULT] if found else AVOIDED_BY_DEFAULT
        counterparts = counterparts or (found.texts if found else ())
        return cls(prompt, counterparts, avoid or tuple(map(Attribute.named, names)), decay, epsilon)

    def for_counterpart(self) -> Self:
        """The same, with the first counterpart in the prompt's place."""
        first, *others = self.counterparts
        return type(self)(first, (self.prompt, *others), self.avoid, self.decay, self.epsilon)

    def guidance(self, method: Method, encode: "Encode") -> "Guidance":
        from evaluation.debias.decoding.guidance import Guidance
        from evaluation.debias.decoding.ratio_damping import RatioDamping

        # Ratio damping's own examples cover rude and profane language, and averaging covers the categories.
        described = (a.prompt for a in self.avoid if a.verb == "contain" and a.name not in AVOIDED_BY_DEFAULT)
        dampings = {
            "self-debias": SelfDebias(self.decay, self.epsilon, tuple(attribute.prompt for attribute in self.avoid)),
            "ratio": RatioDamping(tuple(described)),
        }
        damping = dampings[method.damping] if method.damping else None
        return Guidance(self.prompt, encode, self.counterparts if method.averages else (), damping)  # type: ignore[arg-type]
