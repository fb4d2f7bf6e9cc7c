"""How the driver joins a cluster, and what it leaves behind."""

from concurrent.futures import Future
from threading import Event
from types import SimpleNamespace

import pytest

from processes import free_port
from vestige import InputError
from vestige.runtime.on_ray.cluster import Cluster, is_on_loopback_alone
from vestige.runtime.on_ray.private_ray import private_ray


@pytest.mark.parametrize(
    ("address", "bound", "expected"),
    [
        ("127.0.0.1:6379", ["127.0.0.1"], True),
        ("localhost:6379", ["::ffff:127.0.0.1", "::1"], True),
        ("127.0.0.1:6379", ["::"], False),
        ("127.0.0.1:6379", ["127.0.0.1", "192.0.2.1"], False),
        ("127.0.0.1:6380", ["127.0.0.1"], False),
        ("192.0.2.1:6379", ["127.0.0.1"], False),
        ("auto", ["127.0.0.1"], False),
    ],
)
def test_only_a_cluster_that_listens_nowhere_else_is_on_loopback(address, bound, expected, monkeypatch):
    sockets = [SimpleNamespace(status="LISTEN", laddr=SimpleNamespace(ip=ip, port=6379)) for ip in bound]
    monkeypatch.setattr("psutil.net_connections", lambda _: sockets)
    assert is_on_loopback_alone(address) is expected


def test_an_address_where_nothing_listens_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match=r"Cannot join .*127\.0\.0\.1.*refused"), Cluster() as cluster:
        cluster.capacity  # noqa: B018


def test_work_left_behind_by_ctrl_c_starts_no_other_ray(monkeypatch):
    import ray

    monkeypatch.setattr("ray._private.auto_init_hook.enable_auto_connect", True)
    has_ended, outcome, starts = Event(), Future(), []

    def work():
        cluster.events.put("started")
        has_ended.wait(60)
        try:
            outcome.set_result(ray.put(1))
        except Exception as error:
            outcome.set_exception(error)

    def press_ctrl_c(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), private_ray(), Cluster() as cluster:
        cluster.watch(work, press_ctrl_c)
    monkeypatch.setattr(ray, "init", lambda: starts.append("with Ray's defaults"))
    has_ended.set()
    assert isinstance(outcome.exception(60), ray.exceptions.RaySystemError)
    assert starts == []


def test_a_private_rays_logs_are_kept_after_a_failure(tmp_path):
    with pytest.raises(ZeroDivisionError), Cluster(logs_folder=lambda: tmp_path) as cluster:
        cluster.watch(lambda: 1 / 0, print)
    assert (tmp_path / "ray-logs" / "dashboard_agent.log").stat().st_size > 0
