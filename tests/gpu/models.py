"""Small random models of the kinds that have kernels of their own."""

import json
import subprocess
import sys

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.engine.random_model import RandomModel

PATCH, MERGE = 16, 2
IMAGE, IMAGE_START, IMAGE_END = 630, 631, 632
FP4 = torch.tensor([sign * value for sign in (1, -1) for value in (0, 0.5, 1, 1.5, 2, 3, 4, 6)])


def windowed(folder):
    experts = {"num_local_experts": 4, "num_experts_per_tok": 4, "intermediate_size": 256}
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 150000.0}}
    model, packed = RandomModel(folder, "gpt_oss", head_dim=64, sliding_window=128, **experts, **rope), {}
    for name, weight in model.network.named_parameters():
        if name.endswith("_proj"):  # the experts, which gpt-oss publishes in MXFP4
            count, inputs, outputs = weight.shape
            codes = torch.randint(16, (count, outputs, inputs // 32, 16, 2), dtype=torch.uint8)
            weight.data = (FP4[codes.long()] / 64).flatten(2).transpose(1, 2).contiguous()
            packed[f"{name}_blocks"] = codes[..., 0] | codes[..., 1] << 4
            packed[f"{name}_scales"] = torch.full(codes.shape[:3], 127 - 6, dtype=torch.uint8)
    _publish(model.network, folder, packed)
    return model


def mixture(folder):
    """Every expert takes every token, so that no near tie in the router can fall the other way."""
    experts = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 256, "norm_topk_prob": True}
    model, config = RandomModel(folder, "qwen3_moe", **experts), folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | experts))  # transformers saves one by another name
    return model


def quantized(model, folder):
    """The model in EXL3, at 8 bits for a weight."""
    options = {
        "-i": model.folder,
        "-o": folder / "exl3",
        "-w": folder / "work",
        "-b": 8,
        "-hb": 8,
        "-cr": 16,
        "-cc": 512,
    }
    words = [str(word) for option in options.items() for word in option]
    subprocess.run([sys.executable, "-m", "exllamav3.conversion.convert_model", *words], check=True, timeout=600)
    return folder / "exl3"


class Qwen35(RandomModel):
    """Linear attention, a vision tower and an MTP head."""

    def __init__(self, folder):
        layers = {"layer_types": ["linear_attention", "full_attention"], "full_attention_interval": 2}
        linear = {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
        rope = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25}
        rope |= {"mrope_section": [11, 11, 10], "mrope_interleaved": True}
        super().__init__(folder, "qwen3_5_text", head_dim=256, rope_parameters=rope, **layers, **linear)
        for name, weight in self.network.named_parameters():
            if name.endswith("A_log"):  # as initialized, a state forgets within a few tokens and hides any mix-up
                weight.data -= 7
        tower = {"depth": 2, "hidden_size": 128, "intermediate_size": 256, "num_heads": 2, "out_hidden_size": 256}
        config = transformers.Qwen3_5Config(
            text_config=self.network.config.to_dict() | {"mtp_num_hidden_layers": 1},
            vision_config=tower | {"num_position_embeddings": 64, "patch_size": PATCH},
            image_token_id=IMAGE,
            vision_start_token_id=IMAGE_START,
            vision_end_token_id=IMAGE_END,
        )
        self.whole = transformers.Qwen3_5ForConditionalGeneration(config).eval()
        self.whole.model.language_model, self.whole.lm_head = self.network.model, self.network.lm_head
        _publish(self.whole, folder, {})
        self.images = []  # those that `logprobs` finds in a prompt, in order
        self._add_preprocessor()
        self._add_mtp_head()

    @torch.inference_mode()
    def logprobs(self, prompt, tokens):
        if not self.images:
            return super().logprobs(prompt, tokens)
        ids = torch.tensor([prompt + tokens])
        ids[ids >= 10**9] = IMAGE
        logits = self.whole(
            input_ids=ids,
            mm_token_type_ids=(ids == IMAGE).int(),
            pixel_values=torch.cat([_patches(image) for image in self.images]),
            image_grid_thw=torch.tensor([[1, image.height // PATCH, image.width // PATCH] for image in self.images]),
            use_cache=False,
        ).logits
        return logits[0, len(prompt) - 1 : -1, : self.vocabulary].log_softmax(-1)

    def _add_preprocessor(self):
        settings = {
            "size": {"shortest_edge": 1024, "longest_edge": 2**24},
            "image_mean": [0.5] * 3,
            "image_std": [0.5] * 3,
        }
        settings |= {"patch_size": PATCH, "temporal_patch_size": 2, "merge_size": MERGE}
        settings["image_processor_type"] = "Qwen2VLImageProcessorFast"
        (self.folder / "preprocessor_config.json").write_text(json.dumps(settings))

    def _add_mtp_head(self):
        layer, width = self.network.model.layers[1].state_dict(), self.network.config.hidden_size
        head = {f"mtp.layers.0.{name}": weight.clone() for name, weight in layer.items()}
        head |= {
            f"mtp.{name}.weight": torch.zeros(width) for name in ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding")
        }
        head["mtp.fc.weight"] = torch.randn(width, 2 * width) * 0.05
        save_file({name: weight.bfloat16() for name, weight in head.items()}, self.folder / "mtp.safetensors")


def _publish(network, folder, packed):
    """In bfloat16, as real checkpoints are: ExLlamaV3 takes no fused weights in float32."""
    for weight in network.parameters():
        weight.data = weight.data.bfloat16().float()
    network.save_pretrained(folder)
    weights = load_file(file := folder / "model.safetensors")
    save_file(
        {name: each.bfloat16() for name, each in weights.items() if f"{name}_blocks" not in packed} | packed, file
    )


def _patches(image):
    """For an image whose sides are multiples of 32, which is not resized."""
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1) / 127.5 - 1
    frames = pixels.expand(2, -1, -1, -1).reshape(2, 3, -1, MERGE, PATCH, image.width // PATCH // MERGE, MERGE, PATCH)
    return frames.permute(2, 5, 3, 6, 1, 0, 4, 7).reshape(-1, 3 * 2 * PATCH * PATCH)
