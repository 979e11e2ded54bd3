"""Decodes an open video, gives each frame its number and time, and notices damage.

FFmpeg skips over damage where it can, so merely counting the frames that it returns would shift their numbers. A whole
video may have gaps between its frames' times, so a gap alone is no sign of damage either. The signs used here are the
errors of the demuxer and the decoder, their marks on packets and frames, and an end that comes too early.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import av.logging
import numpy as np
from av.container import InputContainer

from ..data.images import MAX_PIXELS
from ..errors import UserError
from .video import Frame

_DEFAULT_FRAME_RATE = 25
_MPEG_CODECS = ('mpeg1video', 'mpeg2video')
_TOLERANCE = 1.5  # the number of frames by which a timestamp, or the length in a header, may be off

Log = list[tuple[int, str, str]]  # the level, the author and the text of each message


def captured_log() -> av.logging.Capture:
    """Return a context that collects FFmpeg's errors in this thread. Some damage is reported nowhere else."""
    av.logging.set_level(max(av.logging.get_level() or 0, av.logging.ERROR))  # PyAV turns the log off by default
    av.logging.set_skip_repeated(False)
    return av.logging.Capture()


def has_demuxer_error(log: Log, container: InputContainer) -> bool:
    """Return whether a log holds an error about the container. Decoders log errors about whole videos too."""
    return any(level <= av.logging.ERROR and author == container.format.name for level, author, _ in log)


class VideoDecoder:
    """Decodes the main video stream of a container.

    Args:
        container: The open file, camera or stream.
        name: What messages call it.
        is_live: Whether it is a camera or a live stream, in which damage is normal and is not reported.
        is_suspect: Whether opening it logged an error. That may be harmless, or be damage in the first seconds.
    """

    def __init__(self, container: InputContainer, name: str, is_live: bool, is_suspect: bool) -> None:
        self._container = container
        self._name = name
        self._is_live = is_live
        self._stream = cast(av.VideoStream, container.streams.best('video'))
        self._tick = cast(Fraction, self._stream.time_base)  # the unit of its timestamps, in seconds
        if self._stream.codec_context is None:
            raise UserError(f'{name}: cannot read the video: FFmpeg has no decoder for its codec.')
        self._stream.codec_context.options = dict(err_detect='explode', max_pixels=str(MAX_PIXELS))
        self._stream.codec_context.thread_count = 1  # with more, a frame's damage can go unreported
        self._is_avi = container.format.name == 'avi'
        # An MPEG-1 or MPEG-2 program stream has a fixed rate. FFmpeg guesses most of its timestamps, to about a frame.
        self._is_program_stream = container.format.name == 'mpeg' and self._stream.codec_context.name in _MPEG_CODECS
        self._gap_is_damage = is_suspect or self._is_program_stream
        self._frame_period = 1 / float(self._stream.guessed_rate or _DEFAULT_FRAME_RATE)

        self._previous: Frame | None = None
        self._first_timestamp: float | None = None
        self._last_packet_end = 0
        self._time_gives_number = not self._is_program_stream
        self._needs_keyframe = True
        self._damage: str | None = None  # where the first damage is

    def frames(self) -> Iterator[Frame]:
        """Yield the good frames, and then raise a ``UserError`` if there were others."""
        for packet in self._packets():
            for decoded in self._decode(packet):
                self._previous = self._to_frame(decoded)
                yield self._previous

        if self._previous is None:
            raise UserError(f'{self._name}: cannot read the video: none of its frames can be decoded.')
        if self._ends_early():
            self._note_damage()
        if self._damage:
            raise UserError(
                f'{self._name}: the video is damaged or cut off {self._damage}. The lost frames have no result.'
            )

    def _packets(self) -> Iterator[av.Packet | None]:
        """Yield the stream's packets, and then ``None``, which makes the decoder return the frames that it holds."""
        packets = self._container.demux(self._stream)
        while True:
            try:
                with captured_log() as log:
                    packet = next(packets, None)
            except av.InvalidDataError:
                self._note_damage()
                break
            if has_demuxer_error(log, self._container):
                self._note_damage()
            if packet is None:
                break
            if packet.size:
                timestamp = packet.pts or packet.dts or 0
                self._last_packet_end = max(self._last_packet_end, timestamp + (packet.duration or 0))
                yield packet
        yield None

    def _decode(self, packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        """Yield a packet's good frames. The frames from damage to the next keyframe are built on it, and are bad."""
        if packet is not None and packet.is_corrupt:
            self._note_damage()
            return
        try:
            with captured_log():  # which keeps the decoder's remarks out of the terminal
                decoded_frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            is_before_first_keyframe = self._previous is None and packet is not None and not packet.is_keyframe
            # A recording of a stream, whose header has no frame count, may start anywhere.
            if self._stream.frames or not is_before_first_keyframe:
                self._note_damage()
            return

        for decoded in decoded_frames:
            if decoded.is_corrupt or self._follows_lost_frames(decoded):
                self._note_damage()
            elif decoded.key_frame or not self._needs_keyframe:
                self._needs_keyframe = False
                yield decoded

    def _follows_lost_frames(self, decoded: av.VideoFrame) -> bool:
        if not self._gap_is_damage or self._needs_keyframe or self._previous is None:
            return False
        gap = self._time_of(decoded) - self._previous.time - self._previous.duration
        return gap > self._frame_period / 2

    def _note_damage(self) -> None:
        self._needs_keyframe = True
        if self._damage or self._is_live:
            return
        if self._previous is None:
            self._damage = 'at its start'
            self._first_timestamp = float((self._stream.start_time or 0) * self._tick)
            if self._is_avi:  # Its times are relative to the first frame that comes out of the decoder.
                self._time_gives_number = False
        else:
            self._damage = f'after frame {self._previous.number:,} ({self._previous.time:.2f} s)'

    def _to_frame(self, decoded: av.VideoFrame) -> Frame:
        time = self._time_of(decoded)
        number_by_time = round(time / self._frame_period)
        if self._damage:
            number = number_by_time
            if not self._time_gives_number or self._timestamp_of(decoded) is None:
                raise UserError(
                    f'{self._name}: the video is damaged {self._damage}. The later frames have no result, because '
                    'their numbers cannot be known.'
                )
        else:
            number = self._previous.number + 1 if self._previous else 0
            if number != number_by_time:
                self._time_gives_number = False

        duration = float(decoded.duration * self._tick) or self._frame_period
        quarter_turns = round(decoded.rotation / 90)
        image = np.rot90(decoded.to_ndarray(format='bgr24'), quarter_turns)
        return Frame(number, time, duration, np.ascontiguousarray(image))

    def _timestamp_of(self, decoded: av.VideoFrame) -> float | None:
        ticks = decoded.dts if self._is_avi else decoded.pts  # AVI stores only the order of decoding.
        if ticks is None:
            return None
        return float(ticks * self._tick)

    def _time_of(self, decoded: av.VideoFrame) -> float:
        """Return the seconds since the first frame. A frame with no usable timestamp follows the one before it."""
        timestamp = self._timestamp_of(decoded)
        time = 0.0
        if timestamp is not None:
            if self._first_timestamp is None:
                self._first_timestamp = timestamp
            time = timestamp - self._first_timestamp
        if self._previous is None:
            return time

        expected_time = self._previous.time + self._previous.duration
        is_rough_guess = self._is_program_stream and abs(time - expected_time) < _TOLERANCE * self._frame_period
        if is_rough_guess or time <= self._previous.time:
            return expected_time
        return time

    def _ends_early(self) -> bool:
        """Return whether the packets end before the length in the header. Only some containers state a length."""
        if not self._stream.frames:
            return False
        # For a truncated AVI file, FFmpeg shortens the duration. A frame of AVI lasts one tick.
        stated_end = self._stream.frames if self._is_avi else self._stream.duration or 0
        missing_seconds = float((stated_end - self._last_packet_end) * self._tick)
        return missing_seconds > _TOLERANCE * self._frame_period
