"""Networks for segmentation, restoration and retrieval, and a medley of ops."""

from collections.abc import Callable

import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import segmentation

Norm = Callable[[int], nn.Module]


def block(before: int, after: int, norm: Norm = nn.BatchNorm2d) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1, bias=False), norm(after), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            block(*two, norm) for two in [(3, 8), (8, 16), (16, 32), (32, 32)]
        )
        self.transposed = nn.ConvTranspose2d(32, 32, 2, stride=2)
        self.up = nn.ModuleList(block(*two, norm) for two in [(64, 16), (32, 8), (16, 8)])
        self.head = nn.Conv2d(8, 4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = [self.down[0](x)]
        for down in self.down[1:]:
            levels.append(down(functional.max_pool2d(levels[-1], 2)))
        x = self.up[0](torch.cat([levels[2], self.transposed(levels[3])], 1))
        x = functional.interpolate(x, scale_factor=2, mode="nearest")
        x = self.up[1](torch.cat([levels[1], x], 1))
        x = functional.interpolate(x, size=levels[0].shape[2:], mode="bilinear", align_corners=True)
        return self.head(self.up[2](torch.cat([levels[0], x], 1)))


class Mask(nn.Module):
    """DeepLab, which gives each pixel's class."""

    def __init__(self) -> None:
        super().__init__()
        self.network = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x)["out"].argmax(1)


class Retrieval(nn.Module):
    """A pretrained ResNet with GeM pooling and L2 normalisation."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.p = nn.Parameter(torch.tensor([2.9]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        powers = self.network.forward_features(x).clamp(min=1e-6).pow(self.p)
        return functional.normalize(powers.mean((2, 3)).pow(1 / self.p))


def superresolution() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, padding=2), nn.PReLU(16), nn.Conv2d(16, 27, 3, 1, 1), nn.PixelShuffle(3)
    )


class Medley(nn.Module):
    """Small, and made of what exporters spell differently from one opset to the next."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            block(3, 8),
            nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect", groups=4),
            nn.GELU(),
            nn.BatchNorm2d(8),
            nn.Hardswish(),
            nn.Conv2d(8, 8, 3, stride=2, padding=2, dilation=2),
            nn.PReLU(8),
            nn.ZeroPad2d((0, 1, 2, 0)),
            nn.AvgPool2d(3, 2, 1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            *(nn.SiLU(), nn.Mish(), nn.GELU("tanh"), nn.ELU(), nn.LeakyReLU(), nn.ReLU6()),
        )
        self.gate = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(8, 10), nn.Softmax(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.layers(x)[:, :, 1:-1]
        x = x * self.gate(x.mean((2, 3)))[:, :, None, None].expand_as(x)
        x = functional.adaptive_avg_pool2d(x, 1)
        return self.head(x.view(x.size(0), -1) * 20)
