"""The examples of docs/extending.md, as a user would save them."""

import re
from pathlib import Path

from processes import ROOT


def save_examples():
    """Each goes into a file of its own in the current folder, named after its class."""
    for source in re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        Path(re.search(r"^class (\w+)", source, re.MULTILINE)[1].lower() + ".py").write_text(source)
