from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from vestige.store.layout import Store


@pytest.fixture
def opened():
    store = Store.open()
    return store, store.models / "key" / "manifest.json"


def test_a_build_that_fails_is_unfinished_and_the_next_starts_clean(opened):
    store, manifest = opened

    def fail():
        (manifest.parent / "half").write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.make_once(manifest, "step", fail, manifest.exists)
    assert not manifest.exists()
    assert [store.make_once(manifest, "step", lambda: {"format": 1}, manifest.exists) for _ in range(2)] == [
        True,
        False,
    ]
    assert [entry.place for entry in manifest.parent.files()] == [manifest]


def test_a_job_that_must_wait_first_gives_back_what_the_other_may_need(opened):
    store, manifest = opened
    building, given_back = Event(), Event()

    def build():
        building.set()
        return {"got the workers": given_back.wait(30)}

    with ThreadPoolExecutor() as pool:
        first = pool.submit(store.make_once, manifest, "step", build, manifest.exists)
        building.wait(30)
        assert not store.make_once(manifest, "step", pytest.fail, manifest.exists, given_back.set)
    assert first.result() and b"true" in manifest.read()
