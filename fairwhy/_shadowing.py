"""FairWhy's packages have common names, and Python prefers a file of that name beside the user's script."""

from importlib.util import find_spec
from pathlib import Path


def refuse_shadows(*packages: str) -> None:
    """Without running the user's file."""
    for name in packages:
        own = Path(__file__).resolve().parents[1] / name / "__init__.py"
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != own:
            found = Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
            raise ImportError(f"{found} hides FairWhy's own `{name}` package; rename it, or work from another folder.")
