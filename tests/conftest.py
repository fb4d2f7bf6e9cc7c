import gc
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from vestige.core.environment import silence_dependencies

silence_dependencies()
# At Python's default, looking for garbage takes a fifth of the time to import torch and transformers.
gc.set_threshold(50_000)
os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
# Two test processes share the cores, and on a busy machine two threads are far slower than one.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
    # Ray lowers its workers' priority, and the other test processes would starve them.
    os.environ.update(RAY_worker_niceness="0")
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no process is left alone with one at the end."""
    longest = (
        "test_s3.py",
        "test_planted.py",
        "test_one_person.py",
        "test_request.py",
        "test_retraining.py",
        "test_as_a_user.py",
        "test_papers.py",
        "test_on_ray.py",
    )
    items.sort(key=lambda item: longest.index(item.path.name) if item.path.name in longest else len(longest))


@pytest.fixture(scope="module", autouse=True)
def _set_imports_aside():
    """Each model load collects garbage, which would walk through all that the libraries have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def empty_tracking(tmp_path_factory):
    """Creating MLflow's database takes seconds, so each store starts from a copy."""
    from mlflow import MlflowClient

    folder = tmp_path_factory.mktemp("tracking")
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    client.create_experiment("first", (folder / "artifacts").as_uri())
    return folder


@pytest.fixture(scope="session")
def new_store(tmp_path_factory, empty_tracking):
    def make(folder=None):
        store = (folder or tmp_path_factory.mktemp("run")) / "store"
        shutil.copytree(empty_tracking, store / "mlflow")
        return store

    return make


@pytest.fixture
def store(tmp_path, new_store):
    return new_store(tmp_path)


@pytest.fixture(autouse=True)
def _never_the_users_store(tmp_path, monkeypatch):
    monkeypatch.setenv("VESTIGE_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_here(store):
    """`vestige.run`, without Ray."""
    import vestige

    return partial(vestige.run, local=True)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its exit status, standard output and standard error."""
    from vestige.cli import main

    def call(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    """A tiny Llama that knows nothing."""
    import tiny

    return tiny.make_model(tmp_path_factory.mktemp("blank"))


@pytest.fixture(scope="session")
def taught(tmp_path_factory, blank):
    """A tiny Llama that knows `tiny.COHORT`. The test processes train it once between them."""
    import tiny

    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "taught" / "model"
    with FileLock(f"{folder.parent}.lock"):
        if not (folder / "config.json").exists():
            tiny.train_here(tiny.task_for(blank, "finetune", epochs=70, lr=4e-3, batch_size=16), folder)
    return str(folder)


@pytest.fixture(scope="session")
def smol():
    import tiny
    from vestige.models.files import locate

    return locate(tiny.obtainable(tiny.SMOL)).path


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("VESTIGE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set VESTIGE_TEST_DATA to their folder")
    return folder


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """For a test that writes modules into its folder, whose names other tests use too."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    # Python would take a file's old bytecode for an edit of the same size within the same second.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]
