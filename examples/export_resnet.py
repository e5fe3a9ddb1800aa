"""Exports a pretrained ResNet-18 to models/resnet18. It needs torch, timm, onnx and onnxscript."""

import shutil
from pathlib import Path

import huggingface_hub
import timm.data
import torch

NAME = "resnet18.a1_in1k"

folder = Path("models/resnet18")
folder.mkdir(parents=True, exist_ok=True)
network = timm.create_model(NAME, pretrained=True).eval()
x = torch.zeros(1, 3, 224, 224)
torch.onnx.export(
    network, (x,), folder / "model.onnx", input_names=["input"], output_names=["output"]
)
shutil.copyfile(
    huggingface_hub.hf_hub_download(f"timm/{NAME}", "config.json"), folder / "config.json"
)
(folder / "labels.txt").write_text("\n".join(timm.data.ImageNetInfo().label_descriptions()))
