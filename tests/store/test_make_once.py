import time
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


def test_a_job_waits_for_another_that_makes_the_same(opened):
    store, manifest = opened
    building = Event()

    def build():
        building.set()
        time.sleep(0.3)
        return {"format": 1}

    with ThreadPoolExecutor() as pool:
        first = pool.submit(store.make_once, manifest, "step", build, manifest.exists)
        building.wait(30)
        assert not store.make_once(manifest, "step", pytest.fail, manifest.exists) and manifest.exists()
    assert first.result()
