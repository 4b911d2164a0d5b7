"""What both networks are made of. They take BGR images (N, H, W, 3) of 0 to 255."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import Conv

from markerless_slam.core.errors import reading

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


class Encoder(nn.Module):
    """The first `stages` of MobileNetV4, the fourth cut short; returns features at strides 4, 8, 16 and 32.

    Up to stride 4 it keeps what it learnt from photos, so that it cannot take to the renderer's quirks.
    """

    def __init__(self, stages: int, pretrained: bool) -> None:
        super().__init__()
        with reading(f"timm/{BACKBONE} on huggingface.co", RuntimeError):
            model = timm.create_model(BACKBONE, pretrained=pretrained)
        first, *others = list(model.get_submodule("blocks").children())[:stages]
        self.stem = nn.Sequential(model.get_submodule("conv_stem"), model.get_submodule("bn1"), first)
        self.stem.requires_grad_(False)
        weights = self.stem.get_parameter("0.weight")
        weights.copy_(weights.flip(1))  # it learnt on RGB
        self.stages = nn.ModuleList([*others[:2], *(nn.Sequential(*list(last.children())[:2]) for last in others[2:])])
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.__class__ = FullPrecisionConv

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem.eval()((images.float().permute(0, 3, 1, 2) - 115.0) / 58.0)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features


class FullPrecisionConv(nn.Conv2d):
    """On a CPU, depthwise convolutions learn ten times slower in bfloat16 than in float32."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return Conv(inputs, outputs, kernel, stride, act=nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
