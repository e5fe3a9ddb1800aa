"""The real photographs that scikit-image ships, prepared as ImageNet classifiers expect."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage import data

NAMES = ["chelsea", "coffee", "astronaut", "page"]


def photographs(height: int, width: int) -> NDArray[np.float32]:
    """[len(NAMES), 3, height, width]"""
    images = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in NAMES]
    pixels = [ImageOps.fit(image, (width, height)) for image in images]
    normalised = (np.array(pixels) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), np.float32)
