import subprocess
import sys

import pytest

COUNT_STUB_READS = """
import sys
from contextlib import nullcontext
from app.web.quick_import import quick_import

opened = []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
with {context}():
    import gradio
assert gradio.Button.click
print(sum(path.endswith(".pyi") and "gradio" in path for path in opened))
"""


@pytest.mark.parametrize(("context", "touches_stubs"), [("quick_import", False), ("nullcontext", True)])
def test_gradio_leaves_its_type_stubs_alone_only_in_a_quick_import(context, touches_stubs):
    printed = subprocess.check_output([sys.executable, "-c", COUNT_STUB_READS.format(context=context)])
    assert (int(printed) > 0) == touches_stubs
