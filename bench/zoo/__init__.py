"""The networks that check_networks.py exports, by family.

Those that name a hub's model are pretrained, and are downloaded. The others have random weights.
"""

from collections.abc import Callable
from functools import partial

import timm
import torch
import torchvision
import transformers
from torch import nn

from photographs import photographs
from zoo import detectors, full_size, others

Maker = Callable[[], nn.Module]


class Fields(nn.Module):
    """Gives some fields of what a network of `transformers` returns."""

    def __init__(self, network: nn.Module, *names: str) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.network(pixel_values=x)
        return tuple(result[name] for name in self.names)


def _pretrained(kind: str, name: str, *fields: str) -> Maker:
    return lambda: Fields(getattr(transformers, kind).from_pretrained(name), *fields)


def _random(make: Maker) -> Maker:
    """With the initial statistics and gains, a deep network's output forgets its input."""

    def calibrate() -> nn.Module:
        network = make()
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
                nn.init.ones_(layer.weight)
                nn.init.uniform_(layer.bias, 0.5, 1.5)
        for name, gain in network.named_parameters():
            if name.endswith("gamma"):
                nn.init.constant_(gain, 0.5)
        with torch.no_grad():
            network.train()(torch.from_numpy(photographs(224, 224)))
        return network

    return calibrate


def _timm(name: str) -> Maker:
    return _random(partial(timm.create_model, name))


def _clip() -> nn.Module:
    config = transformers.CLIPVisionConfig(num_hidden_layers=4)
    return Fields(transformers.CLIPVisionModelWithProjection(config), "image_embeds")


def _segformer() -> nn.Module:
    config = transformers.SegformerConfig(num_labels=19)
    return Fields(transformers.SegformerForSemanticSegmentation(config), "logits")


NETWORKS: dict[str, Maker] = {
    "resnet18": partial(timm.create_model, "resnet18.a1_in1k", pretrained=True),
    "resnet50": partial(timm.create_model, "resnet50.a1_in1k", pretrained=True),
    "mobilenet_v2": _random(torchvision.models.mobilenet_v2),
    "efficientnet_b0": _random(torchvision.models.efficientnet_b0),
    "shufflenet": _random(torchvision.models.shufflenet_v2_x0_5),
    "convnext": _timm("convnext_atto"),
    "vit": _pretrained("ViTForImageClassification", "google/vit-base-patch16-224", "logits"),
    "swin": _random(partial(timm.create_model, "swin_tiny_patch4_window7_224", depths=[2] * 4)),
    "mobilevit": _timm("mobilevit_xxs"),
    "resnest": _timm("resnest14d"),
    "ecanet": _timm("ecaresnet26t"),
    "clip": _clip,
    "dinov2": _pretrained("Dinov2Model", "facebook/dinov2-small", "pooler_output"),
    "gem": others.Retrieval,
    **{
        f"{name}{suffix}": _random(partial(detectors.Detector, head, top=top))
        for name, head in detectors.YOLO_HEADS.items()
        for suffix, top in [("", 0), ("_top", 20)]
    },
    "nanodet": _random(partial(detectors.Detector, detectors.NanoDetHead)),
    "detr": _pretrained(
        "DetrForObjectDetection", "facebook/detr-resnet-50", "logits", "pred_boxes"
    ),
    "unet": _random(partial(others.UNet, nn.BatchNorm2d)),
    "unet_instance": partial(others.UNet, partial(nn.InstanceNorm2d, affine=True)),
    "unet_group": partial(others.UNet, partial(nn.GroupNorm, 4)),
    "deeplab": _random(others.Mask),
    "segformer": _random(_segformer),
    "superresolution": others.superresolution,
    "medley": _random(others.Medley),
}

# Those that compare.py times, beside some of the above.
TIMED: dict[str, Maker] = {
    "unet_full": _random(full_size.UNet),
    "yolov8n": _random(full_size.Detector),
    "mobilenet_v3": _random(torchvision.models.mobilenet_v3_large),
    "convnext_tiny": _timm("convnext_tiny"),
    "vit_small": _timm("vit_small_patch16_224"),
}
