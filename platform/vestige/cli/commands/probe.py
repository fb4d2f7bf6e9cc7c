"""`vestige probe`"""

from argparse import Namespace
from pathlib import Path

from vestige.core.console import show
from vestige.core.locations import resolve
from vestige.models.files import locate
from vestige.training.probing import write_probe


def main(arguments: Namespace) -> None:
    files = locate(resolve(arguments.model, Path.cwd(), may_be_hub_id=True))
    head = write_probe(files, arguments.layers, arguments.to)
    show(f"Wrote {arguments.to}. Give it to a job as model, with finetune.parameters=[{head}].")
