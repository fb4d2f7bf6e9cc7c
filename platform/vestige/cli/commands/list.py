"""`vestige list`"""

import json
from argparse import Namespace

from vestige.core import plugins
from vestige.core.console import show
from vestige.job.shipped import shipped_jobs


def main(arguments: Namespace) -> None:
    names = {
        "methods": plugins.names("method"),
        "benchmarks": plugins.names("benchmark"),
        "channels": plugins.names("channel"),
        "datasets": plugins.names("data set"),
        "jobs": [*shipped_jobs()],
    }
    if arguments.json:
        show(json.dumps(names))
    else:
        show("\n".join(f"{kind}: {', '.join(found)}" for kind, found in names.items()))
