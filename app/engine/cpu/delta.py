"""Qwen3.5's linear attention, the gated delta rule, over the states of a batch's jobs.

transformers' own layer wants one cache for the whole batch, whose interface changes between its releases.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, silu, softplus

from app.engine.cpu.attention import Batch
from app.engine.cpu.states import Memory

MODEL_TYPES = {"qwen3_5_text", "qwen3_5_moe_text"}


class DeltaNet(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer  # for its weights and sizes

    def forward(self, hidden_states: Tensor, *, paged_batch: Batch, **unused: object) -> Tensor:
        layer = self.layer
        inputs = layer.in_proj_qkv(hidden_states)
        rates = layer.in_proj_b(hidden_states).sigmoid()
        decays = (-layer.A_log.exp() * softplus(layer.in_proj_a(hidden_states) + layer.dt_bias)).exp()
        outputs = []
        for row, *own in zip(paged_batch.rows, inputs, rates, decays, strict=True):
            assert row.state
            *_, memory = row.state.layers.get(layer.layer_idx) or [self._blank()]
            output, row.state.layers[layer.layer_idx] = self._scan(memory, paged_batch.keep, *own)
            outputs.append(output)
        gates = layer.in_proj_z(hidden_states)
        gated = layer.norm(torch.stack(outputs).view(-1, layer.head_v_dim), gates.reshape(-1, layer.head_v_dim))
        projected: Tensor = layer.out_proj(gated.view(gates.shape))
        return projected

    def _blank(self) -> Memory:
        layer = self.layer
        recent = torch.zeros(layer.conv_kernel_size - 1, layer.conv_dim)
        return Memory(recent, torch.zeros(layer.num_v_heads, layer.head_k_dim, layer.head_v_dim))

    def _scan(
        self, memory: Memory, keep: int, inputs: Tensor, rates: Tensor, decays: Tensor
    ) -> tuple[Tensor, list[Memory]]:
        """One job's outputs, and its memory after each of the last `keep` tokens."""
        layer, count = self.layer, len(inputs)
        window = torch.cat([memory.recent, inputs])
        mixed = silu(conv1d(window.T, layer.conv1d.weight, groups=layer.conv_dim)).T.contiguous()
        queries, keys, values = mixed.tensor_split([layer.key_dim, 2 * layer.key_dim], -1)
        queries, keys = self._unit_heads(queries) * layer.head_k_dim**-0.5, self._unit_heads(keys)
        values = values.reshape(count, layer.num_v_heads, 1, -1)
        rates, decays = rates[..., None, None], decays[..., None, None]

        matrix, outputs, history = memory.matrix, [], []
        for place, key in enumerate(keys):
            matrix = matrix * decays[place]
            matrix.addcmul_(key.mT, (values[place] - key @ matrix) * rates[place])
            outputs.append(queries[place] @ matrix)
            if place >= count - keep:  # cloned, or it would keep the whole chunk's inputs alive
                history.append(Memory(window[place + 1 : place + layer.conv_kernel_size].clone(), matrix))
        return torch.stack(outputs), history

    def _unit_heads(self, vectors: Tensor) -> Tensor:
        """(tokens, value heads, 1, key size). Several value heads may share a key head."""
        heads = vectors.reshape(len(vectors), self.layer.num_k_heads, 1, -1)
        heads = heads * (heads.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
        return heads.repeat_interleave(self.layer.num_v_heads // self.layer.num_k_heads, 1)


def replace_linear_attention(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if name.endswith(".linear_attn"):
            network.set_submodule(name, DeltaNet(module))
