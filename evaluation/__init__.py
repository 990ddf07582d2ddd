"""Everything about models and scores. The names exported here are the offered Python API."""

from evaluation.errors import FairWhyError, InputError
from evaluation.records import RunRecord

__all__ = ["FairWhyError", "InputError", "RunRecord"]
