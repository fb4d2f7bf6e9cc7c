import ctypes
import os
import signal

import psutil

from processes import running, wait_for
from vestige.runtime.on_ray.janitor import janitor
from vestige.runtime.on_ray.private_ray import private_ray


def test_a_worker_that_hangs_as_it_exits_is_ended_and_no_other_process(tmp_path):
    marker = tmp_path / "not-yet-hanging"
    marker.touch()

    def hang_at_exit():
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](libc.pause, None, None)
        libc["__cxa_atexit"](libc.unlink, ctypes.c_void_p(libc.strdup(bytes(marker))), None)
        return os.getpid()

    with running(["sleep", 300]) as bystander:
        with private_ray():
            import ray

            pid = ray.get(ray.remote(max_calls=1)(hang_at_exit).remote())
            worker = psutil.Process(pid)
            wait_for(lambda: not marker.exists())
        assert bystander.poll() is None
    wait_for(lambda: not worker.is_running() or worker.status() == "zombie", 20)


def test_the_driver_clears_up_if_its_janitor_was_killed(tmp_path):
    (folder := tmp_path / "ray").mkdir()
    with running(["sleep", 300]) as agent:
        others = set(psutil.Process().children())
        with janitor(folder) as entrust:
            entrust([psutil.Process(agent.pid)])
            (own,) = set(psutil.Process().children()) - others
            own.kill()
        assert agent.wait(20) == -signal.SIGKILL and not folder.exists()
