import os
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

import tiny
from vestige import InputError
from vestige.core.files import sha256_of
from vestige.models.files import digest_model, locate
from vestige.models.network import load_weights


def test_the_digest_follows_content_and_not_place(blank, tmp_path):
    copy = shutil.copytree(blank, tmp_path / "copy")
    # Large enough for its digest to be remembered.
    (copy / "extra.safetensors").write_bytes(bytes(2**24 + 1))
    before = digest_model(locate(str(copy)), tmp_path / "memos")
    assert digest_model(locate(str(shutil.copytree(copy, tmp_path / "moved"))), tmp_path / "memos") == before
    times = (copy / "extra.safetensors").stat()
    (copy / "extra.safetensors").write_bytes(b"\1" + bytes(2**24))
    os.utime(copy / "extra.safetensors", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert digest_model(locate(str(copy)), tmp_path / "memos") != before


def test_missing_weights_are_never_made_up(blank, tmp_path):
    copy = shutil.copytree(blank, tmp_path / "copy")
    save_file({k: v for k, v in tiny.weights_in(blank).items() if "layers.2.mlp" not in k}, copy / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks the weights model\.layers\.2\.mlp"):
        load_weights(locate(str(copy)), torch.float32)


def test_pickled_weights_are_refused(blank, tmp_path):
    copy = shutil.copytree(blank, tmp_path / "copy")
    Path(copy, "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights"):
        locate(str(copy))


def test_a_file_that_checkpoints_share_is_hashed_once(tmp_path, monkeypatch):
    store, hashed = tmp_path / "store", []
    start = tiny.make_model(store / "models" / "start", vocab_size=70_000)
    AutoModelForCausalLM.from_pretrained(start).save_pretrained(start, max_shard_size="1MB")
    Path(start, "model.safetensors").unlink(missing_ok=True)
    large = [path.name for path in Path(start).iterdir() if path.stat().st_size > 2**24]
    monkeypatch.setattr("vestige.models.files.sha256_of", lambda path: hashed.append(path.name) or sha256_of(path))
    digest_model(locate(start), store / "digests")
    for name in ("one", "other"):
        tiny.train_here(
            tiny.task_for(start, "finetune", max_steps=1, batch_size=1, layers=[0]), store / "models" / name
        )
    found = [digest_model(locate(str(each)), store / "digests") for each in sorted((store / "models").iterdir())]
    assert [hashed.count(name) for name in large] == [1, 1] and Path(start, large[0]).stat().st_nlink == 3
    assert found == [digest_model(locate(str(each)), None) for each in sorted((store / "models").iterdir())]
