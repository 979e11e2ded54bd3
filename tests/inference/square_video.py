"""A small video with objects whose positions are known."""

import numpy as np
import pytest


def write_video(path):
    """Write a video in which one square crosses the middle, and another stays on the left."""
    av = pytest.importorskip('av')
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('mpeg4', rate=10, width=320, height=240)
        for left in range(60, 220, 8):
            image = np.zeros((240, 320, 3), np.uint8)
            image[40:80, left : left + 40] = 255
            image[160:200, 20:60] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, 'bgr24')))
        container.mux(stream.encode())
