"""Keeps every reply that a server gave, and decides which of them a run may use. Nothing is ever overwritten.

Other weights may answer under the same name at any time, so by default a run uses only its own replies, which include
those of the interrupted attempt that it resumes.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from evaluation import settings
from evaluation.cache import Cache, Entry


@dataclass(frozen=True)
class ReplyPolicy:
    run: str  # a hash of what is tested and on which items
    fresh: bool = False  # do not resume
    reuse: bool = False  # use the replies of any earlier run


class ReplyStore:
    def __init__(self, identity: str, policy: ReplyPolicy) -> None:
        self._cache = Cache(settings.home() / "replies" / f"{identity}.db")
        self._reuse, self._unfinished_key = policy.reuse, f"unfinished {policy.run}"
        unfinished = None if policy.fresh else self._cache.get(self._unfinished_key)
        self._attempt = (unfinished and unfinished.value) or datetime.now(UTC).isoformat(timespec="microseconds")

    def get(self, key: str) -> Entry | None:
        return self._cache.get(f"{key} {self._attempt}") or (self._cache.last(key) if self._reuse else None)

    def put(self, key: str, reply: dict[str, Any], seconds: float, is_probe: bool) -> None:
        """A run that got no further than its probes is not resumed, since the server may be set up anew by then."""
        resumable = {} if is_probe else {self._unfinished_key: self._attempt}
        self._cache.put({f"{key} {self._attempt}": reply, **resumable}, seconds)

    def finish(self) -> None:
        self._cache.put({self._unfinished_key: None}, 0)

    def close(self) -> None:
        self._cache.close()
