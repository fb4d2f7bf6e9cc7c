"""`vestige store`"""

import json
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from vestige.core.console import show, warn
from vestige.core.errors import require, some
from vestige.core.spelling import as_seen
from vestige.data.mentions import id_for, words_of
from vestige.results.terminal import print_table
from vestige.results.tracking.models import mark_dropped_in_store
from vestige.store.layout import Store, default_store
from vestige.store.owners import Owners
from vestige.store.paths import StorePath
from vestige.store.pseudonyms import Pseudonyms
from vestige.workflows.upkeep.inventory import describe, links, prunable, remove, size_of
from vestige.workflows.upkeep.purge import Purge


def main(arguments: Namespace) -> None:
    if arguments.store and "://" not in arguments.store:
        require((StorePath.of(arguments.store) / "store.json").exists(), f"{arguments.store} is not a store.")
    store = Store.open(arguments.store or default_store())
    with nullcontext() if arguments.action == "list" else store.closed_to_jobs():
        report, lines = {"list": _list, "prune": _prune, "purge": _purge}[arguments.action](store, arguments)
    if linked := links(store):
        warn(
            f"{some(linked)} lead out of the store by symbolic links. What lies there is not listed, pruned or purged."
        )
    if arguments.json:
        show(json.dumps(report))
        return
    for line in lines:
        show(line) if isinstance(line, str) else print_table(line)


def _list(store: Store, _: Namespace) -> tuple[dict[str, Any], list[Any]]:
    found = describe(store)
    areas = [[name, str(area["entries"]), _size(area["bytes"])] for name, area in found["areas"].items()]
    models = [[c["path"], c["step"], c["method"], c["created"], _size(c["bytes"])] for c in found["checkpoints"]]
    return found, [
        found["store"],
        [["", "entries", "size"], *areas],
        [["checkpoint", "step", "method", "made", "size"], *models],
    ]


def _prune(store: Store, arguments: Namespace) -> tuple[dict[str, Any], list[Any]]:
    require((arguments.older_than or 0) >= 0, "--older-than must not be negative.")
    doomed = prunable(store, arguments.older_than)
    size = sum(len(place.read()) if place.exists() else size_of(place.files()) for place in doomed)
    for place in [] if arguments.dry_run else doomed:
        remove(store, place)
    if not arguments.dry_run:
        mark_dropped_in_store(store, [str(place) for place in doomed if place.parent == store.models])
    report = {"removed": [str(place) for place in doomed], "bytes": size}
    return report, [*map(str, doomed), f"{'Would free' if arguments.dry_run else 'Freed'} {_size(size)}."]


def _purge(store: Store, arguments: Namespace) -> tuple[dict[str, Any], list[Any]]:
    # A subject's name may hold a comma, so each word counts both whole and in parts.
    words = map(as_seen, arguments.subjects)
    named = {word: {word, *(part.strip() for part in word.split(","))} - {""} for word in words}
    ids = {word: id_for(word) for word in named if words_of(word)}
    if any(word.startswith("subject-") for word in named):
        pseudonyms = Pseudonyms(store)
        ids |= {shown: id_ for id_ in Owners(store).subjects() if (shown := pseudonyms.of(id_)) in named}
    purge = Purge(store, set().union(*named.values(), ids.values()))
    purge.run()
    trained = purge.trained_checkpoints()
    purge.met |= {word for word, id_ in ids.items() if id_ in purge.met}
    unmet = [
        part for word, parts in named.items() if word not in purge.met for part in (parts - {word} or parts) - purge.met
    ]
    if unmet:
        warn(f"The store holds nothing of {some(sorted(unmet))}. Check the spelling.")
    lines: list[Any] = [
        "Removed: " + (", ".join(f"{n:,} {what}" for what, n in purge.removed.items()) or "nothing") + "."
    ]
    if purge.aliases:
        lines.append(f"Other jobs gave the same rows to {some(sorted(purge.aliases), 20)}, who are purged too.")
    if trained:
        rows = [[c["path"], c["step"], some(c["subjects"]), some(c["unlearned"]) or "no"] for c in trained]
        lines += [
            "These checkpoints were trained on them, and are still there:",
            [["checkpoint", "step", "subjects", "unlearned"], *rows],
        ]
    lines.append("Results written elsewhere with --out, and tracking servers, are not touched.")
    return {"removed": dict(purge.removed), "checkpoints": trained, "not_found": sorted(unmet)}, lines


def _size(size: int) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{size / 2**20:.1f} MB"
