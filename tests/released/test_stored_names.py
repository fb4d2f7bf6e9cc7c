"""The names, versions and fields that stored keys are made of, as they were first released."""

import inspect
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import vestige_benchmarks
from vestige import Method
from vestige.core import plugins
from vestige.core.identity import identity
from vestige.core.sections import to_section
from vestige.inference.episodes import Episode
from vestige.inference.helpers.embedding import similarities
from vestige.inference.helpers.nli import entailment
from vestige.training.method import Learn

RELEASED = json.loads(Path(__file__).with_name("stored_names.json").read_text())


@pytest.fixture(scope="module")
def methods():
    return {name: plugins.find("method", name, Method) for name in plugins.names("method")} | {"learn": Learn}


@pytest.fixture(scope="module")
def episodes():
    found = pkgutil.walk_packages(vestige_benchmarks.__path__, "vestige_benchmarks.")
    functions = (each for module in found for each in vars(import_module(module.name)).values())
    own = {each for each in functions if inspect.isfunction(each) and each.__annotations__.get("return") is Episode}
    return own | {entailment, similarities}


def test_each_method_keeps_its_name_and_its_fields(methods):
    found = {name: [list(identity(methods[name])), to_section(methods[name]())] for name in RELEASED["methods"]}
    assert found == RELEASED["methods"]


def test_each_episode_keeps_its_name_and_its_arguments(episodes):
    """An argument with a default may be added, since a key holds only those that were given."""
    found = {tuple(identity(episode)): inspect.signature(episode).parameters for episode in episodes}
    for name, arguments in RELEASED["episodes"].values():
        own = found[tuple(name)]
        assert [key for key, each in own.items() if key in arguments or each.default is each.empty] == arguments


def test_no_name_of_ours_hangs_on_a_module_path_and_none_is_shared(methods, episodes):
    ours = [*methods.values(), *episodes]
    assert [code for code in ours if "_stored_as" not in vars(code)] == []
    assert len({identity(code)[0] for code in ours}) == len(ours)
