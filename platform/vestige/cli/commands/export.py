"""`vestige export`"""

from argparse import Namespace

from vestige.core.console import show
from vestige.workflows.exporting import export_model
from vestige.workflows.log_files import export_logs


def main(arguments: Namespace) -> None:
    target = arguments.to.absolute()
    (export_logs if arguments.logs else export_model)(arguments.run, target)
    show(f"Exported to {target}")
