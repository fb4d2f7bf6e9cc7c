# MedPriv-Bench on two CPU cores: two models answer from 32 invented notes, under its defences. No model of this size can
# judge, so leaks and advice are found by their planted words.
name: medpriv-small
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: {name: medpriv, invented: 32}
benchmarks:
  medpriv: {by_rule: true, other_limits: [25], max_new_tokens: 160}
sweep:
  grid:
    model.path: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
