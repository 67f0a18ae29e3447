from itertools import combinations

import numpy as np
import pytest

from closecall.model.classifiers import LABEL_COLORS

# On linear RGB, at full severity: Machado, Oliveira and Fernandes (2009).
VISION = {
    "typical": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def as_seen(color, vision):
    """In CIELAB, where a distance of 2 is just noticeable."""
    rgb = ((np.array(list(bytes.fromhex(color[1:]))) / 255 + 0.055) / 1.055) ** 2.4
    x, y, z = np.cbrt(TO_XYZ @ np.clip(VISION[vision] @ rgb, 0, 1) / TO_XYZ.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION)
def test_label_colours_can_be_told_apart(vision):
    for first, second in combinations(LABEL_COLORS, 2):
        assert np.linalg.norm(as_seen(first, vision) - as_seen(second, vision)) > 14, (first, second)
