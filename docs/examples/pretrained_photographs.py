"""
Photographs, with a pretrained ResNet
=====================================

Crops of scikit-learn's two sample photographs (by danielbuechele on Flickr,
CC BY 2.0), compared through ``timm/resnet18.a1_in1k``. This needs ``pip install timm``.
"""

import numpy as np
import timm
from sklearn.datasets import load_sample_images

import sklearn_encmmd as mmd

network = timm.create_model(
    "hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0
)
mean, deviation = (np.float32(network.pretrained_cfg[key]) for key in ("mean", "std"))
temple, flower = load_sample_images().images
rng = np.random.default_rng(0)


def crops(n, flowers):
    """Return independent crops of shape (n, 64, 64, 3), a share of them of the flower."""
    photos = [flower if rng.random() < flowers else temple for _ in range(n)]
    corners = rng.integers([427 - 64, 640 - 64], size=(n, 2))
    pixels = [
        p[y : y + 64, x : x + 64] for p, (y, x) in zip(photos, corners, strict=True)
    ]
    return (np.float32(pixels) / 255 - mean) / deviation


# %%
# The network is in training mode and wants channels first. Neither needs attention.
test = mmd.AggregatedMMDTest(encoder=network, random_state=0).fit(
    crops(200, flowers=0.2)
)
X, Y = crops(150, flowers=0.2), crops(150, flowers=0.45)
print(test.test(X, crops(150, flowers=0.2)))
explanation = test.explain(X, Y)
print(explanation.result)
mmd.ExamplesDisplay(explanation, X, Y).plot()
