"""Detect a user's file that shadows one of FairWhy's packages: their names are common, and Python prefers the file."""

from importlib.util import find_spec
from pathlib import Path


def refuse_shadows(*packages: str) -> None:
    """Raise ImportError if one of the packages is shadowed, without running the user's file."""
    for name in packages:
        expected = Path(__file__).resolve().parents[1] / name / "__init__.py"
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != expected:
            shadow = Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
            raise ImportError(f"{shadow} hides FairWhy's own `{name}` package; rename it, or work from another folder.")
