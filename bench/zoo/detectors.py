"""One-stage detectors: a shared backbone and neck, and each family's way to decode its boxes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 80
WIDTHS = 32, 64, 128
STRIDES = 8, 16, 32
BINS = 16  # of the distribution of a box's side


def conv(before: int, after: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.SiLU())


def cells(x: Tensor) -> Tensor:
    """The column and row of each cell of `x`, as [H, W, 2]."""
    rows, columns = (torch.arange(size, dtype=x.dtype) for size in x.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2)


class CrossStage(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        half = after // 2
        self.first, self.last = conv(before, after), conv(3 * half, after)
        self.inner = nn.Sequential(conv(half, half, 3), conv(half, half, 3))

    def forward(self, x: Tensor) -> Tensor:
        kept, passed = self.first(x).chunk(2, 1)
        return self.last(torch.cat([kept, passed, passed + self.inner(passed)], 1))


class AnchorHead(nn.Module):
    """YOLOv5's. Like the others it gives [N, boxes, 4 + scores]."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.predict = stride, nn.Conv2d(width, 3 * (CLASSES + 5), 1)
        self.anchors = nn.Parameter(torch.rand(1, 3, 1, 1, 2) * 4 * stride)

    def forward(self, x: Tensor) -> Tensor:
        n, _, h, w = x.shape
        y = self.predict(x).view(n, 3, CLASSES + 5, h, w).permute(0, 1, 3, 4, 2).contiguous()
        centre, size, scores = y.sigmoid().split((2, 2, CLASSES + 1), 4)
        centre = (2 * centre - 0.5 + cells(x)) * self.stride
        return torch.cat([centre, (2 * size) ** 2 * self.anchors, scores], 4).view(n, 3 * h * w, -1)


class DistributionHead(nn.Module):
    """YOLOv8's."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.predict = stride, nn.Conv2d(width, 4 * BINS + CLASSES, 1)
        self.bins = nn.Parameter(torch.arange(float(BINS)).view(1, BINS, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        n = x.shape[0]
        sides, scores = self.predict(x).flatten(2).split((4 * BINS, CLASSES), 1)
        shares = sides.view(n, 4, BINS, -1).transpose(2, 1).softmax(1)
        before, after = functional.conv2d(shares, self.bins).view(n, 4, -1).chunk(2, 1)
        centre = cells(x).view(-1, 2).T + 0.5 + (after - before) / 2
        boxes = torch.cat([centre, before + after], 1) * self.stride
        return torch.cat([boxes, scores.sigmoid()], 1).transpose(1, 2)


class FreeHead(nn.Module):
    """YOLOX's, which decodes in place."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.boxes, self.scores = nn.Conv2d(width, 4, 1), nn.Conv2d(width, CLASSES + 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = torch.cat([self.boxes(x), self.scores(x).sigmoid()], 1).flatten(2).permute(0, 2, 1)
        y[..., :2] = (y[..., :2] + cells(x).view(1, -1, 2)) * self.stride
        y[..., 2:4] = y[..., 2:4].exp() * self.stride
        return y


class NanoDetHead(nn.Module):
    """It shuffles channels, and takes the mean of each side's distribution by a product."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.bins = stride, nn.Parameter(torch.arange(8.0))
        self.predict = nn.Sequential(
            nn.Conv2d(width, width, 5, padding=2, groups=width),
            nn.LeakyReLU(0.1),
            nn.Conv2d(width, CLASSES + 32, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        n, c, h, w = x.shape
        x = x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, c, h, w)
        scores, sides = self.predict(x).flatten(2).transpose(1, 2).split((CLASSES, 32), 2)
        distances = functional.linear(sides.reshape(-1, 8).softmax(1), self.bins[None])
        return torch.cat([distances.reshape(n, -1, 4) * self.stride, scores.sigmoid()], 2)


YOLO_HEADS = {"yolov5": AnchorHead, "yolov8": DistributionHead, "yolox": FreeHead}


class Detector(nn.Module):
    """With `top`, it gives the boxes, scores and classes of that many of the best."""

    def __init__(self, head: Callable[[int, int], nn.Module], top: int = 0) -> None:
        super().__init__()
        self.top = top
        self.stem = nn.Sequential(conv(12, 8, 3), conv(8, 16, 3, 2))
        self.down = nn.ModuleList(
            nn.Sequential(conv(width // 2, width, 3, 2), CrossStage(width, width))
            for width in WIDTHS
        )
        self.pyramid = conv(4 * WIDTHS[-1], WIDTHS[-1])
        self.up = nn.ModuleList(CrossStage(3 * width, width) for width in WIDTHS[:-1])
        self.heads = nn.ModuleList(map(head, WIDTHS, STRIDES))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        levels = [self.stem(torch.cat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1))]
        for down in self.down:
            levels.append(down(levels[-1]))
        pools = [levels[-1]]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [*levels[1:-1], self.pyramid(torch.cat(pools, 1))]
        for i in 1, 0:
            larger = functional.interpolate(levels[i + 1], scale_factor=2.0)
            levels[i] = self.up[i](torch.cat([larger, levels[i]], 1))
        y = torch.cat([head(level) for head, level in zip(self.heads, levels, strict=True)], 1)
        boxes, scores = y[..., :4], y[..., -CLASSES:]
        if not self.top:
            return boxes, scores
        best, places = scores.flatten(1).topk(self.top)
        rows = (places // CLASSES).unsqueeze(-1).repeat(1, 1, 4)
        return boxes.gather(1, rows), best, places % CLASSES
