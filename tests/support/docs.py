"""The manual's pages and examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("app", "evaluation", "fairwhy", "leaderboard", "submissions")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
