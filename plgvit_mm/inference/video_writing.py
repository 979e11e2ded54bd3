"""Writes drawn frames as an H.264 video in an MP4 file, which browsers play."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from ..files import WriteError, atomic_path

_TIME_BASE = Fraction(1, 90000)
_BT_601 = 6  # FFmpeg's number for the colour space into which PyAV converts
# Without B-frames, packets come in the order of their frames, and so their durations add up to the video's length.
_ENCODER_OPTIONS = dict(preset='veryfast', crf='20', bf='0')


class VideoWriter:
    """Writes BGR images to a video, each at its own time. The file appears when :meth:`close` has finished it.

    The first image sets the size, which H.264 rounds up to even numbers. With no image, there is no file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open_files = ExitStack()
        self._stream: av.VideoStream | None = None
        self._last_start = -1
        self._durations: dict[int, int] = {}  # by start time, for the frames that are still in the encoder

    def add(self, image: np.ndarray, time: float, duration: float) -> None:
        """Append an image that is shown from ``time`` on, for ``duration`` seconds or until the next one."""
        frame = av.VideoFrame.from_ndarray(image, format='bgr24')
        self._last_start = max(round(time / _TIME_BASE), self._last_start + 1)
        self._durations[self._last_start] = max(round(duration / _TIME_BASE), 1)
        frame.pts = self._last_start
        frame.time_base = _TIME_BASE
        self._write(frame)

    def close(self) -> None:
        """Finish the file."""
        if self._stream is not None:
            self._write(None)

    def _write(self, frame: av.VideoFrame | None) -> None:
        """Encode a frame, or finish the file if there is none. After a failure, the unfinished file is removed."""
        try:
            # An error, or the end, closes the files. Otherwise pop_all keeps them open for the next frame.
            with self._open_files as files:
                stream = self._stream or self._open(files, frame)
                self._stream = None
                for packet in stream.encode(frame):
                    packet.duration = self._durations.pop(cast(int, packet.pts))
                    cast(OutputContainer, stream.container).mux(packet)
                if frame is not None:
                    self._open_files = files.pop_all()
                    self._stream = stream
        except av.FFmpegError as error:
            raise WriteError(f'{self.path}: cannot write the video: {error.strerror}.') from error

    def _open(self, files: ExitStack, first_frame: av.VideoFrame | None) -> av.VideoStream:
        assert first_frame is not None
        temporary = files.enter_context(atomic_path(self.path))
        # 'faststart' puts the index first, so that a browser can play the file while it loads.
        container = av.open(str(temporary.absolute()), 'w', 'mp4', container_options=dict(movflags='+faststart'))
        files.enter_context(container)
        stream = container.add_stream('libx264', options=_ENCODER_OPTIONS)
        stream.width = first_frame.width + first_frame.width % 2
        stream.height = first_frame.height + first_frame.height % 2
        stream.pix_fmt = 'yuv420p'
        stream.time_base = _TIME_BASE
        stream.codec_context.time_base = _TIME_BASE
        stream.codec_context.colorspace = _BT_601
        return stream
