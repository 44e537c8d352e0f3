"""Random EXL3 weights in the shape of Qwen3-8B. They cost what real ones do, and a script picks the words."""

import torch
from safetensors.torch import save_file

BITS = 4
CONFIG = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": False,
}
_CODEBOOK = torch.tensor(0x83DCD12D, dtype=torch.uint32).view(torch.int)


def write(file, vocabulary):
    width, inner, head = CONFIG["hidden_size"], CONFIG["intermediate_size"], CONFIG["head_dim"]
    keys = head * CONFIG["num_key_value_heads"]
    linears, norms = {"lm_head": (width, vocabulary)}, {"model.norm": width}
    for layer in (f"model.layers.{index}" for index in range(CONFIG["num_hidden_layers"])):
        for name, outputs in {"q": width, "k": keys, "v": keys, "o": width}.items():
            linears[f"{layer}.self_attn.{name}_proj"] = width, outputs
        for name, shape in {"gate": (width, inner), "up": (width, inner), "down": (inner, width)}.items():
            linears[f"{layer}.mlp.{name}_proj"] = shape
        norms |= {f"{layer}.{name}_layernorm": width for name in ("input", "post_attention")}
        norms |= {f"{layer}.self_attn.{name}_norm": head for name in "qk"}

    tensors = {f"{name}.weight": torch.ones(size).half() for name, size in norms.items()}
    tensors["model.embed_tokens.weight"] = torch.randn(vocabulary, width, device="cuda").half().cpu()
    for name, (inputs, outputs) in linears.items():
        shape = inputs // 16, outputs // 16, 16 * BITS
        tensors[f"{name}.trellis"] = torch.randint(-(2**15), 2**15, shape, dtype=torch.int16, device="cuda").cpu()
        tensors[f"{name}.suh"] = torch.randn(inputs).sign().half()
        tensors[f"{name}.svh"] = (torch.randn(outputs).sign() * 0.01).half()
        tensors[f"{name}.mul1"] = _CODEBOOK.clone()
    save_file(tensors, file)
