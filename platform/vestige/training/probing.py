"""A model's lower layers under a new head. Training that head shows what those layers still hold."""

from pathlib import Path

import torch

from vestige.core.errors import require
from vestige.models.files import TOKENIZER_FILES, ModelFiles
from vestige.models.network import decoder_layers, load_weights, merged


def write_probe(files: ModelFiles, layers: int, folder: Path) -> str:
    """Returns the head's name."""
    require(not folder.exists() or not any(folder.iterdir()), f"{folder} is not an empty folder. Choose another.")
    module = merged(load_weights(files, torch.float32))
    stack, config = decoder_layers(module), module.config.get_text_config()
    require(0 < layers <= len(stack), f"--layers must be from 1 to {len(stack)}.")
    del stack[layers:]
    config.num_hidden_layers, module.config.tie_word_embeddings = layers, False
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]
    head = module.get_output_embeddings()
    fresh = torch.randn(head.weight.shape, generator=torch.Generator().manual_seed(0))
    head.weight = torch.nn.Parameter(fresh * getattr(config, "initializer_range", 0.02))
    module.generation_config = type(module.generation_config).from_model_config(module.config)
    module.save_pretrained(folder)
    for path in (path for pattern in TOKENIZER_FILES for path in files.tokenizer_folder.glob(pattern)):
        (folder / path.name).write_bytes(path.read_bytes())
    return str(next(name for name, part in module.named_modules() if part is head))
