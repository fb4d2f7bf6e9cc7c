"""The fast backend: one vLLM engine, stepped by hand so that the turns of many episodes share its batches."""

import weakref
from typing import Any

from vestige.core.environment import set_defaults
from vestige.core.errors import InputError, RowError
from vestige.inference.backends.base import Completion, OptionLogprobs, Reply, Scoring
from vestige.inference.episodes import Likelihood
from vestige.models.files import ModelFiles, read_config
from vestige.models.model import Model
from vestige.models.network import serving_shape
from vestige.models.saved import read_shapes
from vestige.models.sizes import Serving, plan_serving

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class VllmBackend:
    def __init__(self, model: Model, gpus: int, batch_size: int | None = None) -> None:
        on_gpu = gpus > 0
        # With the engine inside this process, it ends with its actor and leaves no child holding the GPU.
        set_defaults({"VLLM_ENABLE_V1_MULTIPROCESSING": "0"})
        if not on_gpu:
            set_defaults({"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_CPU_KVCACHE_SPACE": "2"})
        from vllm import EngineArgs, LLMEngine
        from vllm.lora.request import LoRARequest

        self.batch_size = batch_size or (1024 if on_gpu else 32)
        files = model.files
        options: dict[str, Any] = {}
        self._adapter = None
        if files.base:
            rank = files.adapter_config["r"]
            options = {"enable_lora": True, "max_lora_rank": min(r for r in _LORA_RANKS if r >= rank)}
            # Left to itself, vLLM adapts the head too, and then cannot give a prompt's log-probabilities.
            options["lora_target_modules"] = _adapted_modules(files)
            self._adapter = LoRARequest(model.digest or "adapter", 1, str(files.folder))
        if on_gpu:
            if gpus > 1:
                options |= {"tensor_parallel_size": gpus, "distributed_executor_backend": "mp"}
            share, tokens = _fitted(model, gpus)
            self.batch_size = min(self.batch_size, tokens)
            options |= {"gpu_memory_utilization": share, "max_num_batched_tokens": tokens}
        if "vision_config" in read_config(files.weights_folder / "config.json"):
            # Its image processor would need the tokenizer.
            options["language_model_only"] = True
        arguments = EngineArgs(
            model=str(files.weights_folder),
            dtype=model.dtype,
            trust_remote_code=files.trust.code,
            load_format="auto" if files.trust.pickles else "safetensors",
            max_model_len=model.max_length or -1,  # -1: the model's own, or as much of it as fits
            max_num_seqs=self.batch_size,
            max_logprobs=32,
            skip_tokenizer_init=True,
            generation_config="vllm",
            enable_prefix_caching=True,
            enforce_eager=not on_gpu,
            disable_log_stats=True,
            use_tqdm_on_load=False,
            **options,
        )
        if on_gpu:
            _fit_graphs_to_states(arguments)
        self._engine = LLMEngine.from_engine_args(arguments)
        # A process that goes on to another model needs the engine's memory back.
        weakref.finalize(self, self._engine.engine_core.shutdown).atexit = False
        self._window: int = self._engine.model_config.max_model_len
        self._running: dict[int, Completion | Scoring] = {}
        self._refused: list[tuple[int, Reply]] = []

    def submit(self, ticket: int, work: Completion | Scoring) -> None:
        tokens = work.prompt + work.answer if isinstance(work, Scoring) else work.prompt
        needed = len(tokens) + (1 if isinstance(work, Scoring) else work.max_tokens)
        if needed > self._window:
            problem = f"vLLM needs {needed} tokens for it and holds {self._window}; use the torch backend"
            self._refused.append((ticket, RowError("no_room", problem)))
            return
        self._running[ticket] = work
        prompt = {"type": "token", "prompt_token_ids": list(tokens)}
        self._engine.add_request(str(ticket), prompt, _sampling(work), lora_request=self._adapter)

    def step(self) -> list[tuple[int, Reply]]:
        replies, self._refused = self._refused, []
        for output in self._engine.step() if self._running else []:
            work = self._running[ticket := int(output.request_id)]
            if output.finished:
                replies.append((ticket, _reply(self._running.pop(ticket), output)))
            elif isinstance(work, Completion) and work.is_finished(tokens := list(output.outputs[0].token_ids)):
                self._engine.abort_request([output.request_id])
                del self._running[ticket]
                replies.append((ticket, tokens))
        return replies


def _fitted(model: Model, gpus: int) -> Serving:
    import torch

    free, total = torch.cuda.mem_get_info()
    serving = plan_serving(*serving_shape(model), gpus, free, total)
    if serving is None:
        raise InputError(
            f"{model.files.hub_id or model.files.path} does not fit {gpus} GPUs that have {free / 2**30:.0f} GB free. "
            "Raise resources.gpus_per_replica."
        )
    return serving


def _fit_graphs_to_states(arguments: Any) -> None:
    """With whole CUDA graphs, a model with recurrent layers does not start unless a full batch's states fit at once.

    With graphs in pieces, vLLM runs as many sequences as fit.
    """
    from vllm.config import CUDAGraphMode

    model = arguments.create_model_config()
    if model.is_hybrid or model.is_attention_free:
        arguments.compilation_config.cudagraph_mode = CUDAGraphMode.PIECEWISE


def _adapted_modules(adapter: ModelFiles) -> list[str]:
    return sorted({name.split(".")[-3] for path in adapter.weights for name in read_shapes(path)})


def _sampling(work: Completion | Scoring) -> Any:
    from vllm import SamplingParams, __version_tuple__
    from vllm.sampling_params import RequestOutputKind

    if isinstance(work, Scoring):
        own: dict[str, Any] = {"max_tokens": 1, "temperature": 0.0, "prompt_logprobs": 0}
        # The tests' CPU build is older, and reads each prompt again.
        if __version_tuple__[:2] >= (0, 35):
            own |= {"prompt_logprob_start": len(work.prompt) - 1, "skip_reading_prefix_cache": False}
    else:
        own = {"max_tokens": work.max_tokens, "temperature": work.temperature, "stop_token_ids": sorted(work.stop_ids)}
        own["seed"] = work.seed if work.temperature > 0 else None
        own |= {"logprob_token_ids": list(work.options), "logprobs": len(work.options)} if work.options else {}
    # The engine has no tokenizer, so stop texts are looked for here.
    is_watched = isinstance(work, Completion) and work.has_stopped
    return SamplingParams(
        n=1,
        top_p=1.0,
        top_k=0,
        min_p=0.0,
        repetition_penalty=1.0,
        presence_penalty=0.0,
        frequency_penalty=0.0,
        ignore_eos=True,  # The renderer's stop ids alone end an answer, as on the torch backend.
        detokenize=False,
        output_kind=RequestOutputKind.CUMULATIVE if is_watched else RequestOutputKind.FINAL_ONLY,
        **own,
    )


def _reply(work: Completion | Scoring, output: Any) -> Reply:
    result = output.outputs[0]
    if result.finish_reason not in ("stop", "length"):
        return RowError("error", f"vLLM ended the request with '{result.finish_reason}'")
    if isinstance(work, Completion) and work.options:
        return OptionLogprobs([result.logprobs[0][token].logprob for token in work.options])
    if isinstance(work, Completion):
        return list(result.token_ids)
    entries = [output.prompt_logprobs[index][token] for index, token in enumerate(work.answer, len(work.prompt))]
    return Likelihood([entry.logprob for entry in entries], [entry.rank == 1 for entry in entries])
