"""Runs ``plgvit infer`` over its inputs.

Each result is written as soon as it is ready, so a bad file or an interruption loses no other result. A fault of one
input becomes that input's error record. A failed write ends the run.
"""

import itertools
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..data.images import decode_image, write_image
from ..errors import UserError, needs_extra
from ..files import WriteError, writing_to
from ..tasks.detection import Detections
from ..tasks.result import JsonDict, Result
from .inputs import is_video
from .labels import LabelFolder, check_can_save_labels
from .model import Model
from .records import CountsTable, Row, csv_lines, error_record, result_record
from .video import Frame, read_frames

RESULTS = 'predictions.jsonl'
COUNTS = 'counts.csv'
PICTURES = 'pictures/'
MASKS = 'masks/'
LABELS = 'labelled/'

# A batch is full when it reaches either limit. So large images go one at a time, which bounds the memory.
_MAX_BATCH_IMAGES = 4
_MAX_BATCH_BYTES = 2**24
_READ_AHEAD = 2  # images


@dataclass
class _ImageFile:
    """One input image on its way through reading, predicting and writing. It ends with a result or an error."""

    path: Path
    output_name: Path
    image: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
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
    """Appends a line of JSON and a row of counts for each image or frame, and remembers the inputs that failed."""

    def __init__(self, out_dir: Path, table: CountsTable) -> None:
        self.failed: list[Path] = []
        self._out_dir = out_dir
        self._table = table
        self._append(COUNTS, table.to_csv([]))

    def add(self, file: _ImageFile, result: Result, saved_files: dict[str, str]) -> None:
        notes = [*file.notes, *result.notes]
        record = result_record(str(file.path), result, saved_files=saved_files, notes=notes)
        for note in notes:
            tqdm.write(f'{file.path}: {note}.', sys.stderr)
        self._write(record, self._table.result_row(str(file.path), result))

    def add_frame(self, path: Path, frame: Frame, result: Result, saved_files: dict[str, str]) -> None:
        record = result_record(str(path), result, frame, saved_files, result.notes)
        self._write(record, self._table.result_row(str(path), result, frame))

    def add_error(self, path: Path, error: UserError) -> None:
        self.failed.append(path)
        tqdm.write(str(error), sys.stderr)
        self._write(error_record(str(path), error), self._table.error_row(str(path), error))

    def _write(self, record: JsonDict, row: Row) -> None:
        self._append(RESULTS, f'{json.dumps(record)}\n'.encode())
        self._append(COUNTS, csv_lines([row]).encode(errors='backslashreplace'))

    def _append(self, name: str, content: bytes) -> None:
        path = self._out_dir / name
        with writing_to(path), path.open('ab') as stream:
            stream.write(content)


class InferenceRun:
    """Predicts on files and saves the results. Other threads decode and draw images while the model runs.

    Making the object checks the options, and writes nothing.

    Args:
        model: The model.
        threshold: The lowest score of a detection. By default, the model's own.
        pictures: Whether to draw each result.
        save: A label format in which to save the detections too.
        tile: As in :meth:`Model.predict`.
        tta: As in :meth:`Model.predict`.

    Attributes:
        outputs: The names of the files and folders that the run writes.
    """

    _out_dir: Path
    _records: _RecordWriter
    _labels: LabelFolder | None = None

    def __init__(
        self,
        model: Model,
        threshold: float | None,
        pictures: bool = True,
        save: str | None = None,
        tile: int | None = None,
        tta: bool = False,
    ) -> None:
        model.check_options(threshold, tile, tta)
        if save:
            check_can_save_labels(save, model.backend.kind, model.classes)
        self.model = model
        self.threshold = threshold
        self.pictures = pictures
        self.save = save
        self.tile = tile
        self.tta = tta

        self.outputs = [RESULTS, COUNTS]
        if pictures:
            self.outputs.append(PICTURES)
        if model.task == 'segmentation':
            self.outputs.append(MASKS)
        if save:
            self.outputs.append(LABELS)

    def run(self, inputs: dict[Path, Path], out_dir: Path) -> list[Path]:
        """Predict on the files that :func:`find_inputs` listed, and return those that failed.

        Args:
            inputs: The name of each file's outputs.
            out_dir: The folder for the results. It must exist, and hold none of :attr:`outputs`.
        """
        self._out_dir = out_dir
        self._records = _RecordWriter(out_dir, CountsTable(self.model.task, self.model.classes))
        with ExitStack() as stack:
            progress = stack.enter_context(tqdm(total=len(inputs), unit='file', disable=None))
            if self.save:
                self._labels = LabelFolder(self.save, out_dir / LABELS, self.model.classes)
                stack.callback(self._labels.close)

            for are_videos, paths in itertools.groupby(inputs, key=is_video):
                output_names = {path: inputs[path] for path in paths}
                if are_videos:
                    self._run_on_videos(output_names, progress)
                else:
                    self._run_on_images(output_names, progress)
        return self._records.failed

    def _predict(self, path: Path, images: list[np.ndarray]) -> list[Result]:
        """Predict on images. Any failure, even a lack of memory, is blamed on the file, so that the run goes on."""
        try:
            return self.model.predict(images, threshold=self.threshold, tile=self.tile, tta=self.tta)
        except Exception as error:
            cause = ' '.join(str(error).split())
            raise UserError(f'{path}: the model failed on this input: {type(error).__name__}: {cause}') from error

    def _save_image(self, relative_path: str, image: np.ndarray) -> str:
        write_image(self._out_dir / relative_path, image)
        return relative_path

    def _save_mask(self, result: Result, name: str) -> dict[str, str]:
        """Save the result's mask image if it has one, and return the key that names it in the record."""
        mask = result.mask_image()
        if mask is None:
            return {}
        return dict(mask=self._save_image(f'{MASKS}{name}.png', mask))

    # Images

    def _read(self, path: Path, output_name: Path) -> _ImageFile:
        try:
            image, notes = decode_image(path, self.model.meta.get('value_range'))
        except UserError as error:
            return _ImageFile(path, output_name, error=error)
        except (MemoryError, OSError) as error:
            return _ImageFile(path, output_name, error=UserError(f'{path}: cannot read the image: {error!r}.'))
        return _ImageFile(path, output_name, image, notes)

    def _read_ahead(self, reader: ThreadPoolExecutor, output_names: dict[Path, Path]) -> Iterator[_ImageFile]:
        """Yield each image in turn, while the next few are being read."""
        pending: deque[Future[_ImageFile]] = deque()
        for path, output_name in output_names.items():
            pending.append(reader.submit(self._read, path, output_name))
            if len(pending) > _READ_AHEAD:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()

    def _predict_files(self, batch: list[_ImageFile]) -> None:
        """Give each readable file its result. If the batch fails, its files are tried alone, to find the bad one."""
        files = [file for file in batch if file.image is not None]
        images = [file.image for file in batch if file.image is not None]
        if not files:
            return
        try:
            results = self._predict(files[0].path, images)
        except UserError as error:
            message = str(error)  # The error itself would keep the failed batch's tensors in memory.
        else:
            for file, result in zip(files, results, strict=True):
                file.result = result
            return

        if len(files) == 1:
            files[0].error = UserError(message)
            return
        for file in files:
            self._predict_files([file])

    def _write_image_result(self, file: _ImageFile, result: Result) -> None:
        name = file.output_name.as_posix()
        saved_files = {}
        if self.pictures:
            saved_files['picture'] = self._save_image(f'{PICTURES}{name}.jpg', result.canvas().bgr())
        saved_files.update(self._save_mask(result, name))
        if self._labels and isinstance(result, Detections):
            saved_files['labelled'] = LABELS + self._labels.add(file.path, name, result)
        self._records.add(file, result, saved_files)

    def _write_batch(self, batch: list[_ImageFile]) -> None:
        for file in batch:
            if file.error is not None:
                self._records.add_error(file.path, file.error)
            elif file.result is not None:
                self._write_image_result(file, file.result)

    def _run_on_images(self, output_names: dict[Path, Path], progress: tqdm) -> None:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            writing = None
            for batch in _in_batches(self._read_ahead(reader, output_names)):
                self._predict_files(batch)
                if writing:
                    writing.result()  # waits for the previous batch, and raises its error if it had one
                writing = writer.submit(self._write_batch, batch)
                progress.update(len(batch))
            if writing:
                writing.result()

    # Videos

    def _run_on_video(self, path: Path, name: str) -> None:
        try:
            with needs_extra('video'):
                from .video_writing import VideoWriter
        except UserError as error:
            raise UserError(f'{path}: cannot read the video: {error}') from error

        picture_file = f'{PICTURES}{name}.mp4'
        with closing(VideoWriter(self._out_dir / picture_file)) as drawn_copy, closing(read_frames(path)) as frames:
            for frame in tqdm(frames, path.name, leave=False, unit='frame', disable=None):
                [result] = self._predict(path, [frame.image])
                frame_name = f'{name}/{frame.number:06}'
                saved_files = {}
                if self.pictures:
                    drawn_copy.add(result.canvas().bgr(), frame.time, frame.duration)
                    saved_files['picture'] = picture_file
                saved_files.update(self._save_mask(result, frame_name))
                if self._labels and isinstance(result, Detections):
                    saved_files['labelled'] = LABELS + self._labels.add(None, frame_name, result)
                self._records.add_frame(path, frame, result, saved_files)

    def _run_on_videos(self, output_names: dict[Path, Path], progress: tqdm) -> None:
        for path, output_name in output_names.items():
            try:
                self._run_on_video(path, output_name.as_posix())
            except WriteError:
                raise
            except UserError as error:
                self._records.add_error(path, error)
            progress.update()
