"""The web page: drop photos, see the pictures and the counts, move the threshold, and download the CSV file."""

import html
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr

from .limits import MAX_FILE_BYTES, MAX_FILES, MAX_REQUEST_BYTES, MEGABYTE
from .results import PageResults
from .service import Outcome, Service
from .storage import Storage

# Show all the pictures, and not a part of them in a box with its own scroll bar.
CSS = '#pictures .grid-wrap { max-height: none; min-height: 0 }'

_TABLE_TITLES = dict(segmentation='Pixels of each class', classification='The class of each photo, marked with 1')
_LIMITS_TEXT = (
    f'Drop up to {MAX_FILES} photos at a time, of up to {MAX_FILE_BYTES // MEGABYTE} MB each and '
    f'{MAX_REQUEST_BYTES // MEGABYTE:,} MB together. '
    'The server deletes them when you drop others or close this page, or an hour after their last use.'
)


class _Photo(NamedTuple):
    name: str
    path: Path


class _Page:
    """The components of the page, and the functions that its events call. It must be made inside ``gr.Blocks``."""

    def __init__(self, service: Service, storage: Storage) -> None:
        self.service = service
        self.storage = storage
        self.photos = gr.State([])

        gr.HTML(f'<h1>{html.escape(service.name)}</h1><p>{_LIMITS_TEXT}</p>')
        # There is no filter for file types, because with one a single wrong file would stop the whole drop.
        self.drop_zone = gr.File(label='Photos', file_count='multiple', height=160, elem_id='photos')
        self.slider = gr.Slider(
            minimum=0,
            maximum=1,
            value=service.threshold,
            step=0.01,
            label='Threshold',
            info='The lowest score that is counted. A lower value finds more objects, and more false ones.',
            visible=service.threshold is not None,
            elem_id='threshold',
        )
        self.summary = gr.Textbox('No photos yet.', label='Result', interactive=False, elem_id='summary')
        self.problems = gr.Textbox(label='Problems', interactive=False, visible=False, elem_id='problems')
        self.download = gr.DownloadButton('Download counts.csv', visible=False, elem_id='download')
        self.table = gr.Dataframe(
            label=_TABLE_TITLES.get(service.model.task, 'Counts'), interactive=False, visible=False, elem_id='counts'
        )
        self.gallery = gr.Gallery(
            show_label=False,  # it would cover the counts in the first picture's corner
            columns=3,
            fit_columns=False,
            object_fit='contain',
            buttons=['download', 'fullscreen'],
            interactive=False,
            visible=False,
            elem_id='pictures',
        )

    def connect(self, blocks: gr.Blocks) -> None:
        """Connect the events to their functions."""
        self.drop_zone.upload(
            self.take_photos,
            self.drop_zone,
            [self.photos, self.drop_zone],
            preprocess=False,  # which would lose the original file names
            concurrency_limit=None,
        )
        gr.on(
            [self.photos.change, self.slider.change],
            self.show_results,
            [self.photos, self.slider],
            [self.summary, self.problems, self.download, self.table, self.gallery],
            trigger_mode='always_last',  # so that the results always end up matching the slider
            show_progress_on=self.summary,
            concurrency_limit=4,
        )
        blocks.unload(self.forget)

    def take_photos(self, uploads: list[dict[str, Any]] | None, request: gr.Request) -> tuple[list[_Photo], None]:
        """Move the uploads to the page's own folder in place of its earlier photos, and empty the drop zone."""
        self.forget(request)
        folder = self.storage.new_folder(str(request.session_hash))
        photos = []
        moved: dict[str, Path] = {}  # Gradio stores two equal uploads as one file
        for upload in uploads or []:
            source = upload['path']
            if source not in moved:
                moved[source] = folder / str(len(moved))
                self.storage.move_upload(Path(source), moved[source])
            photos.append(_Photo(upload['orig_name'] or 'unnamed', moved[source]))
        return photos, None

    def forget(self, request: gr.Request) -> None:
        """Delete a page's photos and results."""
        self.storage.delete_session(str(request.session_hash))

    def _outcome_of(self, photo: _Photo, threshold: float | None) -> Outcome:
        try:
            with photo.path.open('rb') as file:
                return self.service.predict(photo.name, file, threshold)
        except FileNotFoundError:
            return Outcome(photo.name, error=f'{photo.name}: the server has deleted this photo. Drop it again.')

    def show_results(
        self,
        photos: list[_Photo],
        threshold: float | None,
        request: gr.Request,
        progress: gr.Progress = gr.Progress(),  # noqa: B008  Gradio recognises the parameter by this default
    ) -> Any:
        """Predict on the page's photos. They are predicted again for each threshold, so the counts equal infer's."""
        if not photos:
            return gr.skip()
        if self.service.threshold is None:
            threshold = None
        elif threshold is None:  # the slider's text field is empty
            return gr.skip()

        results = PageResults(self.service.model, self.storage.new_folder(str(request.session_hash)), threshold)
        for photo in progress.tqdm(photos[:MAX_FILES], unit='photos'):
            results.add(self._outcome_of(photo, threshold))
        for photo in photos[MAX_FILES:]:
            results.add(Outcome(photo.name, error=f'{photo.name}: over the limit of {MAX_FILES} photos at a time.'))

        has_results = bool(results.pictures)
        return {
            self.summary: results.summary(),
            self.problems: gr.update(value='\n'.join(results.problems), visible=bool(results.problems)),
            self.download: gr.update(value=str(results.save_csv()), visible=True),
            self.table: gr.update(value=results.table(), visible=has_results),
            self.gallery: gr.update(value=results.pictures, visible=has_results),
        }


def build_page(service: Service, storage: Storage) -> gr.Blocks:
    """Return the page for a model."""
    with gr.Blocks(title='plgvit', analytics_enabled=False) as blocks:
        _Page(service, storage).connect(blocks)
    return blocks
