"""`vestige list`"""

import json
from argparse import Namespace

from vestige.core import plugins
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
        print(json.dumps(names))
    else:
        print("\n".join(f"{kind}: {', '.join(found)}" for kind, found in names.items()))
