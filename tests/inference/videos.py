"""Small videos in which the brightness of a frame tells its number."""

from fractions import Fraction

import numpy as np
import pytest

HEIGHT = 48
WIDTH = 64


def numbered_image(number):
    image = np.random.default_rng(number).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    image[:16] = 20 + number % 10 * 22
    image[16:32] = 20 + number // 10 * 22
    return image


def number_in(image):
    units = round((image[2:12].mean() - 20) / 22)
    tens = round((image[18:28].mean() - 20) / 22)
    return 10 * tens + units


def write_video(path, codec='libx264', ticks=range(60), **container_options):
    """Write a frame at each of the ticks, which are 25ths of a second."""
    av = pytest.importorskip('av')
    with av.open(str(path), 'w', container_options=container_options) as container:
        stream = container.add_stream(codec, rate=25)
        stream.width = WIDTH
        stream.height = HEIGHT
        stream.pix_fmt = 'yuvj420p' if codec == 'mjpeg' else 'yuv420p'
        stream.codec_context.gop_size = 10
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(numbered_image(number), format='bgr24')
            frame.pts = tick
            frame.time_base = Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
