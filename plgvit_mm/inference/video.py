"""Reading and writing videos with OpenCV."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..errors import UserError

VIDEO_SUFFIXES = frozenset(('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv'))


class Video:
    """The frames of a file. ``count`` is what its header claims, or 0."""

    def __init__(self, path: Path) -> None:
        self.path, self._capture = path, cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UserError(f'{path}: cannot read the video: it is damaged, or not a video.')
        self.count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or 25.0

    def __iter__(self) -> Iterator[np.ndarray]:
        done = 0
        while (frame := self._capture.read()[1]) is not None:
            done += 1
            yield frame
        if not done or done < 0.95 * self.count - 1:  # some containers only estimate the count
            raise UserError(f'{self.path}: the video breaks off after {done:,} of {self.count:,} frames.')


class Recorder:
    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.rate = path, rate
        self._writer: cv2.VideoWriter | None = None

    def add(self, frame: np.ndarray) -> None:
        if self._writer is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            codec = cv2.VideoWriter.fourcc(*'mp4v')
            self._writer = cv2.VideoWriter(str(self.path.absolute()), codec, round(self.rate, 2), frame.shape[1::-1])
            if not self._writer.isOpened():
                raise OSError(f'{self.path}: cannot write the video.')
        self._writer.write(frame)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
