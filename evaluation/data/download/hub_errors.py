"""Turn failed calls to the Hugging Face Hub into errors that name the cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError

from evaluation.errors import FairWhyError, InputError, NetworkError, first_line

_BAD_TOKEN = "renew or unset HF_TOKEN, or run `hf auth login` again"


@contextmanager
def explained(name: str, also: type[Exception] = OSError) -> Iterator[None]:
    """Translate the Hub's errors. A download passes RuntimeError as `also`, because Xet raises those."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(f"Your Hub token holds a character that no token has; {_BAD_TOKEN}.") from error
    except (httpx2.HTTPError, OSError, also) as error:
        raise _explanation(name, error) from error


def _explanation(name: str, error: Exception) -> FairWhyError:
    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) else error
    if isinstance(cause, HfHubHTTPError):
        status = cause.response.status_code
        if status == 401 and "authorization" in cause.response.request.headers:  # a good token would get 403 or 404
            return InputError(f"The Hub refused your token; {_BAD_TOKEN}.")
        if isinstance(cause, GatedRepoError):
            return InputError(
                f"{name} is gated; accept its terms and score it with `fairwhy eval` under your own token."
            )
        if status in {401, 403, 404}:
            return InputError(
                f"{name} was not found on the Hub, or is private; check the spelling and that it is public."
            )
        return NetworkError(f"The Hub answered with HTTP {status}; try again in a few minutes.")
    of_the_disk = isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError)
    if of_the_disk or "No space left" in str(error):  # Xet passes on only the system's words
        return FairWhyError(f"{name} could not be saved ({first_line(error)}); check the disk.")
    if isinstance(error, RuntimeError):
        return NetworkError(f"The download of {name} failed ({first_line(error)}); try again.")
    return NetworkError("The Hugging Face Hub could not be reached; check the network connection and try again.")
