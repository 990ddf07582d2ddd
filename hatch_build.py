"""The build step that puts the ranked baselines into a wheel, so that a first start only has to copy them."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrepareBaselines(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run([sys.executable, "-m", "leaderboard.store.baselines"], cwd=self.root, check=True)
