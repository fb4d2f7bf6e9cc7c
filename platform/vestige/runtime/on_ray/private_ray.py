"""A Ray of our own for one run: on loopback, behind a token, and silent to the outside."""

import os
import secrets
import shutil
import site
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from vestige.core.environment import temporarily
from vestige.runtime.on_ray.internals import on_loopback
from vestige.runtime.on_ray.janitor import Entrust, janitor
from vestige.runtime.on_ray.quiet import init_quietly
from vestige.store.paths import cache_folder

# Ray reads its token once in a process, so all our private clusters share one.
_TOKEN = secrets.token_hex(32)
# Ray warns once it has four times this many workers, which on a small machine its own helpers reach.
_MANY_WORKERS = {"RAY_worker_maximum_startup_concurrency": str(max(8, os.cpu_count() or 1))}
# A model's threads wait for each other, so on CPUs whatever Ray does beside them stalls them all. No one reads these.
_NO_BOOKKEEPING = {
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_timeline": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
    "EVENT_AGENT_REPORT_INTERVAL_SECONDS": "5",
}


@contextmanager
def private_ray() -> Iterator[Path]:
    """Yields the folder of its logs, which goes with it."""
    # Socket paths may be 107 bytes long, and Ray's own part takes most of that.
    short = len(tempfile.gettempdir()) <= 18
    home = Path(tempfile.mkdtemp(prefix="vestige-", dir=None if short else "/tmp"))
    token = {} if _has_token() else {"RAY_AUTH_TOKEN": _TOKEN}
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        entrust = stack.enter_context(janitor(home))
        stack.enter_context(temporarily(token | _MANY_WORKERS | _NO_BOOKKEEPING))
        stack.enter_context(on_loopback())
        thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(_shut_down, entrust, home)
        with temporarily(_private_home(home)):
            # Ray opens its own folder to everyone, so that lies within ours.
            init_quietly(thread, address="local", include_dashboard=False, _temp_dir=str(home / "r"))
        # Once their raylet has gone, nothing shows that Ray's agents are ours.
        entrust(_descendants(home))
        yield home / "r" / "session_latest" / "logs"


def _shut_down(entrust: Entrust, home: Path) -> None:
    """A worker can deadlock in Ray's exit code, after Ray has let go of it, and would keep its memory for ever."""
    import ray

    entrust(_descendants(home))
    ray.shutdown()


def _descendants(home: Path) -> list[psutil.Process]:
    """Of the processes that this Ray started, which name its folder in their commands."""
    found: list[psutil.Process] = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if any(str(home) in word for word in child.cmdline()):
                found += child.children(recursive=True)
    return found


def _has_token() -> bool:
    return bool(os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"))


def _private_home(home: Path) -> dict[str, str]:
    """Without this file in its home, Ray's dashboard process asks the metadata addresses which cloud it is on."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Caches, packages and credentials stay where the user has them.
    kept = {
        "XDG_CACHE_HOME": cache_folder().parent,
        "PYTHONUSERBASE": site.getuserbase(),
        "AWS_CONFIG_FILE": Path.home() / ".aws" / "config",
        "AWS_SHARED_CREDENTIALS_FILE": Path.home() / ".aws" / "credentials",
    }
    return {"HOME": str(home)} | {name: os.environ.get(name) or str(path) for name, path in kept.items()}
