"""A U-Net and a detector of the sizes that people deploy, for timing."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.detectors import BINS, CLASSES, CrossStage, DistributionHead, conv
from zoo.others import block


class UNet(nn.Module):
    """Five levels, from 32 to 512 channels, with two 3x3 layers at each."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256, 512]

        def double(before: int, after: int) -> nn.Module:
            return nn.Sequential(block(before, after), block(after, after))

        self.down = nn.ModuleList(map(double, [3, *widths], widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(double(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels: list[Tensor] = []
        for down in self.down:
            levels.append(down(functional.max_pool2d(levels[-1], 2) if levels else x))
        x = levels.pop()
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([levels.pop(), grow(x)], 1))
        return self.head(x)


class Head(DistributionHead):
    """With a branch of two 3x3 layers for the boxes, and another for the classes."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__(width, stride)
        self.branches = nn.ModuleList(
            nn.Sequential(conv(width, size, 3), conv(size, size, 3), nn.Conv2d(size, size, 1))
            for size in (4 * BINS, CLASSES)
        )
        self.predict = nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(torch.cat([branch(x) for branch in self.branches], 1))


class Detector(nn.Module):
    """YOLOv8n's widths, neck and heads. It takes 640 x 640, and gives [N, 8400, 84]."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(3, 16, 3, 2)
        self.down = nn.ModuleList(
            nn.Sequential(conv(w // 2, w, 3, 2), *(CrossStage(w, w) for _ in range(stages)))
            for w, stages in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.narrow, self.pyramid = conv(256, 128), conv(512, 256)
        self.up = nn.ModuleList(CrossStage(3 * w, w) for w in (64, 128))
        self.shrink = nn.ModuleList(conv(w, w, 3, 2) for w in (64, 128))
        self.back = nn.ModuleList(CrossStage(3 * w, 2 * w) for w in (64, 128))
        self.heads = nn.ModuleList(map(Head, (64, 128, 256), (8, 16, 32)))

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        pools = [self.narrow(levels[-1])]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [*levels[2:-1], self.pyramid(torch.cat(pools, 1))]
        for i in 1, 0:
            larger = functional.interpolate(levels[i + 1], scale_factor=2.0)
            levels[i] = self.up[i](torch.cat([larger, levels[i]], 1))
        for i in 0, 1:
            levels[i + 1] = self.back[i](torch.cat([self.shrink[i](levels[i]), levels[i + 1]], 1))
        return torch.cat([head(level) for head, level in zip(self.heads, levels, strict=True)], 1)
