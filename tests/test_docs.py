"""The manual against the code."""

import re

from tests.releases.surface import commands
from tests.support.docs import PACKAGES, ROOT


def test_every_command_option_and_setting_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    source = "".join(p.read_text() for top in PACKAGES for p in (ROOT / top).rglob("*.py"))
    names = {name for name, _ in commands()} | set(re.findall(r"FAIRWHY_[A-Z_]*[A-Z]\b", source))
    names |= {flag for _, command in commands() for option in command.params for flag in option.opts if flag[0] == "-"}
    assert sorted(name for name in names if name not in docs) == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


def test_links_and_paths_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists() and (not anchor or anchor in anchors(linked)), f"{page.name}: {target}#{anchor}"
        for path in re.findall(rf"`((?:{'|'.join(PACKAGES)}|tests|experiments)/[\w./]+)`", page.read_text()):
            assert (ROOT / path).exists() or path.endswith("pronouns.py"), f"{page.name}: {path}"
