"""The address of a served model. The API key is no part of it, so it reaches no plan and no record."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from evaluation.errors import InputError
from evaluation.records import Kind

CONCURRENCY = 8
MAX_CONCURRENCY = 256


def check_concurrency(concurrency: int | None) -> None:
    if concurrency is not None and not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"The concurrency must be from 1 to {MAX_CONCURRENCY}.")


@dataclass(frozen=True)
class Endpoint:
    id: str  # the server's name for the model
    url: str  # up to and including /v1
    concurrency: int = CONCURRENCY
    tokenizer: str | None = None  # a Hub id or a folder; by default the model's name is tried as one
    kind: Kind = "causal"
    own_settings: tuple[str, ...] = ()  # of "temperature" and "thinking", those that are left as the server has them

    @classmethod
    def of(cls, model: str, url: str, concurrency: int | None = None, tokenizer: str | None = None) -> "Endpoint":
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.username or parts.password or parts.query:  # never quoted, as it may hold a secret
            raise InputError(
                "The endpoint must be a plain address, as http://localhost:8000/v1; a key belongs in FAIRWHY_API_KEY."
            )
        if not 0 < len(model.strip()) <= 300:
            raise InputError("Give the server's name for the model, of at most 300 characters.")
        check_concurrency(concurrency)
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat") or "/v1"
        return cls(model.strip(), f"{parts.scheme}://{parts.netloc}{path}", concurrency or CONCURRENCY, tokenizer)
