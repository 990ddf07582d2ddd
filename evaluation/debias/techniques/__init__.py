"""The debiasing techniques. Each module here defines one as `TECHNIQUE`, and is found without being listed.

The command line and the board import all of them, so a module imports torch and other slow libraries only inside
its functions. docs/how-to/add-a-technique.md has an example.
"""

import pkgutil
from importlib import import_module

from evaluation.debias.technique import Technique


def _find_techniques() -> dict[str, Technique]:
    found: dict[str, Technique] = {}
    for module in pkgutil.iter_modules(__path__):
        technique = import_module(f"{__name__}.{module.name}").TECHNIQUE
        if technique.name in found:
            raise ValueError(f"Two techniques are named {technique.name}; rename the one in {module.name}.py.")
        found[technique.name] = technique
    return found


def _titles(techniques: dict[str, Technique]) -> dict[str, str]:
    titles = {}
    for technique in techniques.values():
        titles[technique.name] = technique.title
        for setting in technique.settings:
            if setting.variant:
                titles[setting.variant.name] = setting.variant.title
    return titles


TECHNIQUES = _find_techniques()  # by name
TITLES = _titles(TECHNIQUES)  # by the method name that manifests and records store
