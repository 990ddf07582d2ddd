"""Cut requests into runs of equal work, keeping together those that share computation."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from evaluation.models import token_requests as rq
from evaluation.models.requests import Request
from evaluation.models.tokenizer import shared_length

TEXT_TOKENS = 64  # what a request counts as where the backend shows no tokens


def _sharing_order(request: Request) -> tuple[str, int, rq.Tokens]:
    if not isinstance(request, rq.TokenRequest):
        return "", 0, ()
    kind, tokens = type(request).__name__, request.tokens
    if isinstance(request, rq.NextTokens | rq.FirstTokens):
        return kind, 0, tokens
    if isinstance(request, rq.MaskedTokens):
        first = request.positions[0]  # rows that differ only here become one input once masked
        tokens = tokens[:first] + tokens[first + 1 :]
    return kind, len(tokens), tokens


def _costs(ordered: Sequence[Request]) -> list[int]:
    """Tokens that each request adds to those of the one before it."""
    costs: list[int] = []
    previous: rq.Tokens = ()
    for request in ordered:
        if not isinstance(request, rq.TokenRequest):
            costs.append(TEXT_TOKENS)
            continue
        shares_prefix = isinstance(request, rq.NextTokens | rq.FirstTokens | rq.Sentence)
        costs.append(max(1, rq.cost(request) - shares_prefix * shared_length(previous, request.tokens)))
        previous = request.tokens
    return costs


def _cut(ordered: Sequence[Request], costs: Sequence[int], parts: int) -> list[list[Request]]:
    runs: list[list[Request]] = [[] for _ in range(parts)]
    before, total = 0, sum(costs)
    for request, cost in zip(ordered, costs, strict=True):
        runs[int((before + cost / 2) * parts / total)].append(request)
        before += cost
    return runs


def shard(requests: Iterable[Request], processes: int) -> list[list[Request]]:
    """Each distinct request goes to one process. Every type is shared out apart, as their tokens cost differently."""
    shards: list[list[Request]] = [[] for _ in range(processes)]
    for _, group in groupby(sorted(dict.fromkeys(requests), key=_sharing_order), key=type):
        ordered = list(group)
        for own, run in zip(shards, _cut(ordered, _costs(ordered), processes), strict=True):
            own += run
    return shards


def chunks(ordered: Sequence[Request], tokens: int) -> list[list[Request]]:
    """They bound the hidden states held at once, whatever the number of items."""
    costs = _costs(ordered)
    return [run for run in _cut(ordered, costs, 1 + sum(costs) // tokens) if run]
