"""
Photographs, with a pretrained model
====================================

Crops of scikit-learn's two sample photographs (by danielbuechele on Flickr, CC BY 2.0),
compared through ``facebook/dinov2-small``. This needs the extra ``pretrained``.
"""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import sklearn_encmmd as encmmd

temple, flower = map(Image.fromarray, load_sample_images().images)
rng = np.random.default_rng(0)


def crops(n, flowers):
    """Return independent crops, a share of them of the flower."""
    photos = [flower if rng.random() < flowers else temple for _ in range(n)]
    corners = rng.integers([640 - 128, 427 - 128], size=(n, 2))
    return [p.crop((*c, *(c + 128))) for p, c in zip(photos, corners, strict=True)]


# %%
# Two folders, as ``Path("old")`` and ``Path("new")``, take the same call.
X, Y = crops(80, flowers=0.2), crops(80, flowers=0.6)
test = encmmd.EncoderKernelMMDTest(encmmd.PretrainedEncoder("facebook/dinov2-small"))
explanation = encmmd.explain_difference(X, Y, test, random_state=0)
print(explanation)
encmmd.ExamplesDisplay(explanation, X, Y).plot()
