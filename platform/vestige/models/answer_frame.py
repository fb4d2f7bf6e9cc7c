"""Where a chat template puts a final answer, which is not always where its prompt ends."""

import re
from typing import NamedTuple

THINK_TAGS = ("<think>", "</think>")
_OPEN_BLOCK = re.compile(r"(<((?:\w+:)?(?:think|thinking|thought|reasoning))>|\[(THINK)\])\s*$")


class Header(NamedTuple):
    """Takes the place of the end of the template's own prompt."""

    replaces: str = ""
    text: str = ""

    def applied(self, prompt: str) -> str:
        return prompt.removesuffix(self.replaces) + self.text if prompt.endswith(self.replaces) else prompt

    @property
    def bars_tools(self) -> bool:
        """Templates with channels call tools in another than the final one."""
        return bool(self.text) and not re.search(r"</[\w:]+>|\[/THINK\]", self.text)


def find_header(opened: str, answered: str) -> Header:
    """Both are what follows a question: in a prompt, and before the answer in a finished dialogue."""
    if answered.startswith(opened) and (rest := answered.removeprefix(opened)).strip():
        return Header(opened, answered.rstrip(" ")) if not _OPEN_BLOCK.search(rest) else Header()
    if block := _OPEN_BLOCK.search(opened):
        closing = f"</{block[2]}>" if block[2] else "[/THINK]"
        return Header(opened, f"{opened}\n{closing}\n\n" if opened.endswith("\n") else opened + closing)
    # A prompt may go on beyond a finished dialogue's header, with a think block that is closed.
    if "".join(opened.split()).startswith("".join(answered.split())):
        return Header()
    return Header(opened, answered.rstrip(" "))
