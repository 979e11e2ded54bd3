"""Runs ``plgvit infer`` over its inputs.

Each result is written as soon as it is ready, so a bad file or an interruption loses no other result.
"""

import csv
import itertools
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
from tqdm import tqdm

from ..data.images import write_image
from ..errors import UserError, reraise_as_user_error
from ..tasks.detection import Detections
from ..tasks.result import Result
from .backends.base import Backend
from .inputs import COUNTS, RESULTS
from .labels import LabelFolder
from .model import Model
from .video import VIDEO_SUFFIXES, VideoReader, VideoWriter

# A batch is full when it reaches either limit. So large images go one at a time, which bounds the memory.
_MAX_BATCH_IMAGES = 4
_MAX_BATCH_BYTES = 2**24
_READ_AHEAD = 2  # images


def as_text(name: object) -> str:
    """Return a name for a CSV cell. If a spreadsheet would run it as a formula, it gets a leading apostrophe."""
    text = str(name)
    if text.startswith(('=', '+', '-', '@', '\t', '\r')):
        return f"'{text}"
    return text


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@dataclass
class _ImageFile:
    """One input image on its way through reading, predicting and writing. If reading fails, it has only an error."""

    path: Path
    output_name: Path
    image: np.ndarray | None = None
    error: UserError | None = None
    result: Result | None = None


def _in_batches(files: Iterable[_ImageFile]) -> Iterator[list[_ImageFile]]:
    batch = []
    batch_bytes = 0
    for file in files:
        batch.append(file)
        if file.image is not None:
            batch_bytes += file.image.size
        if len(batch) == _MAX_BATCH_IMAGES or batch_bytes >= _MAX_BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


class _RecordWriter:
    """Writes a line of JSON and a row of counts for each image or frame, and remembers the inputs that failed."""

    def __init__(self, results_file: TextIO, counts_file: TextIO, classes: Sequence[str]) -> None:
        self.failed: list[Path] = []
        self._results_file = results_file
        self._counts = csv.writer(counts_file)
        self._counts.writerow(['file', 'frame', *[as_text(name) for name in classes]])

    def add(self, path: Path, result: Result, saved_files: dict[str, str], frame: int | None = None) -> None:
        record: dict[str, object] = dict(file=str(path))
        if frame is not None:
            record['frame'] = frame
        record.update(saved_files)
        record.update(result.to_dict())
        print(json.dumps(record), file=self._results_file)
        self._counts.writerow([as_text(path), frame, *result.count_by_label().tolist()])

    def add_error(self, path: Path, error: UserError) -> None:
        self.failed.append(path)
        tqdm.write(str(error), sys.stderr)
        print(json.dumps(dict(file=str(path), error=str(error))), file=self._results_file)


class InferenceRun:
    """Predicts on files and saves the results. Other threads decode and draw images while the model runs.

    Args:
        backend: The model.
        out_dir: The folder for the results.
        threshold: The lowest score of a detection. By default, the model's own.
        pictures: Whether to draw each result.
        save: A label format in which to save the detections too.
        tile: As in :meth:`Model.predict`.
        tta: As in :meth:`Model.predict`.
    """

    def __init__(
        self,
        backend: Backend,
        out_dir: Path,
        threshold: float | None,
        pictures: bool = True,
        save: str | None = None,
        tile: int | None = None,
        tta: bool = False,
    ) -> None:
        self.model = Model(backend)
        self.model.check_options(threshold, tile, tta)
        self.out_dir = out_dir
        self.threshold = threshold
        self.pictures = pictures
        self.tile = tile
        self.tta = tta
        self.labels = LabelFolder(save, out_dir / 'labelled', backend.kind, backend.classes) if save else None

    def run(self, inputs: dict[Path, Path]) -> list[Path]:
        """Predict on the files that :func:`find_inputs` listed, and return those that could not be read."""
        self.out_dir.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            results_file = stack.enter_context((self.out_dir / RESULTS).open('w', buffering=1, encoding='utf-8'))
            # 'utf-8-sig' starts the file with the mark by which spreadsheets recognise UTF-8.
            counts_file = stack.enter_context(
                (self.out_dir / COUNTS).open(
                    'w', buffering=1, encoding='utf-8-sig', errors='backslashreplace', newline=''
                )
            )
            records = _RecordWriter(results_file, counts_file, self.model.classes)
            progress = stack.enter_context(tqdm(total=len(inputs), unit='file', disable=None))
            if self.labels:
                stack.callback(self.labels.close)

            for are_videos, paths in itertools.groupby(inputs, key=_is_video):
                output_names = {path: inputs[path] for path in paths}
                if are_videos:
                    self._run_on_videos(output_names, records, progress)
                else:
                    self._run_on_images(output_names, records, progress)
        return records.failed

    def _predict(self, path: Path, images: list[np.ndarray]) -> list[Result]:
        with reraise_as_user_error(path):
            return self.model.predict(images, threshold=self.threshold, tile=self.tile, tta=self.tta)

    def _save_image(self, relative_path: str, image: np.ndarray) -> str:
        try:
            write_image(self.out_dir / relative_path, image)
        except UserError as error:
            # This is no fault of the input, and the next one would fail too. So it must end the run.
            raise OSError(str(error)) from error
        return relative_path

    def _save_mask(self, result: Result, name: str) -> dict[str, str]:
        """Save the result's mask image if it has one, and return the key that names it in the record."""
        mask = result.mask_image()
        if mask is None:
            return {}
        return dict(mask=self._save_image(f'masks/{name}.png', mask))

    # Images

    def _read(self, path: Path, output_name: Path) -> _ImageFile:
        try:
            return _ImageFile(path, output_name, image=self.model.read(path))
        except UserError as error:
            return _ImageFile(path, output_name, error=error)

    def _read_ahead(self, reader: ThreadPoolExecutor, output_names: dict[Path, Path]) -> Iterator[_ImageFile]:
        """Yield each image in turn, while the next few are being read."""
        pending: deque[Future[_ImageFile]] = deque()
        for path, output_name in output_names.items():
            pending.append(reader.submit(self._read, path, output_name))
            if len(pending) > _READ_AHEAD:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()

    def _write_image_result(self, file: _ImageFile, result: Result, records: _RecordWriter) -> None:
        saved_files = {}
        if self.pictures:
            saved_files['picture'] = self._save_image(f'pictures/{file.output_name}.jpg', result.canvas().bgr())
        saved_files.update(self._save_mask(result, str(file.output_name)))
        records.add(file.path, result, saved_files)
        if self.labels and isinstance(result, Detections):
            self.labels.add(file.path, file.output_name, result)

    def _write_batch(self, batch: list[_ImageFile], records: _RecordWriter) -> None:
        for file in batch:
            if file.error is not None:
                records.add_error(file.path, file.error)
            elif file.result is not None:
                self._write_image_result(file, file.result, records)

    def _run_on_images(self, output_names: dict[Path, Path], records: _RecordWriter, progress: tqdm) -> None:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            writing = None
            for batch in _in_batches(self._read_ahead(reader, output_names)):
                readable_files = [file for file in batch if file.image is not None]
                images = [file.image for file in batch if file.image is not None]
                for file, result in zip(readable_files, self._predict(batch[0].path, images), strict=True):
                    file.result = result
                if writing:
                    writing.result()  # waits for the previous batch, and raises its error if it had one
                writing = writer.submit(self._write_batch, batch, records)
                progress.update(len(batch))
            if writing:
                writing.result()

    # Videos

    def _run_on_video(self, path: Path, output_name: Path, records: _RecordWriter) -> None:
        video = VideoReader(path)
        picture_file = f'pictures/{output_name}.mp4'
        with closing(VideoWriter(self.out_dir / picture_file, video.frame_rate)) as picture_writer:
            frames = tqdm(video, path.name, video.frame_count or None, leave=False, unit='frame', disable=None)
            for index, frame in enumerate(frames):
                [result] = self._predict(path, [frame])
                frame_name = f'{output_name}/{index:06}'
                saved_files = {}
                if self.pictures:
                    picture_writer.add(result.canvas().bgr())
                    saved_files['picture'] = picture_file
                saved_files.update(self._save_mask(result, frame_name))
                records.add(path, result, saved_files, frame=index)
                if self.labels and isinstance(result, Detections):
                    self.labels.add(None, Path(frame_name), result)

    def _run_on_videos(self, output_names: dict[Path, Path], records: _RecordWriter, progress: tqdm) -> None:
        for path, output_name in output_names.items():
            try:
                self._run_on_video(path, output_name, records)
            except UserError as error:
                records.add_error(path, error)
            progress.update()
