"""Lays linear weights out for oneDNN once, which a plain matrix product does again on every call."""

import platform
from typing import cast

import torch
from torch import Tensor, nn

ROWS = 16  # the batch that the layout is chosen for; one chosen for a single row is slower at every size


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach()
        self._product = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self._product(input, self.weight, self.bias, "none", [], "")
        return output


def pack_linear_layers(network: nn.Module) -> None:
    """Packs the projections and the head. Models read the weights of other layers, such as routers, directly."""
    available = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if not available or platform.machine().lower() not in ("x86_64", "amd64"):
        return
    linear = [name for name, module in network.named_modules() if type(module) is nn.Linear]
    for name in linear:  # by name, so that each layer's memory is freed before the next is copied
        if name.endswith(("_proj", "in_proj_qkv", "in_proj_z", "lm_head")):
            network.set_submodule(name, PackedLinear(cast(nn.Linear, network.get_submodule(name))))
