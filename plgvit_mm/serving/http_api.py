"""The HTTP API, for other programs."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any

import cv2
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from ..inference.records import error_record, result_record
from .limits import MAX_FILE_BYTES, MAX_FILES, MAX_REQUEST_BYTES
from .service import Outcome, Service

_USAGE = 'Send the images as multipart/form-data, each in a field named "files", and any threshold in the URL.'


def _record_of(outcome: Outcome) -> dict[str, Any]:
    """Return the line that ``plgvit infer`` would write. A segmenter's mask is in it, where that names a file."""
    if outcome.result is None:
        return error_record(outcome.name, outcome.error)
    record = result_record(outcome.name, outcome.result, notes=outcome.notes)
    mask = outcome.result.mask_image()
    if mask is not None:
        _, png = cv2.imencode('.png', mask)
        record['mask'] = 'data:image/png;base64,' + base64.b64encode(png.tobytes()).decode()
    return record


def _records_for(service: Service, uploads: Sequence[UploadFile], threshold: float | None) -> list[dict[str, Any]]:
    return [_record_of(service.predict(upload.filename or 'unnamed', upload.file, threshold)) for upload in uploads]


def api_routes(service: Service) -> APIRouter:
    """Return the routes ``GET /model`` and ``POST /predict``."""
    router = APIRouter()

    @router.get('/model')
    async def describe_model() -> dict[str, Any]:
        limits = dict(file_bytes=MAX_FILE_BYTES, request_bytes=MAX_REQUEST_BYTES, files=MAX_FILES)
        return dict(task=service.model.task, classes=service.model.classes, threshold=service.threshold, limits=limits)

    @router.post('/predict')
    async def predict(
        request: Request, threshold: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> list[dict[str, Any]]:
        # A misspelt or misplaced threshold must not be ignored, as the counts would then be for another one.
        if set(request.query_params) - {'threshold'}:
            raise HTTPException(400, 'The only parameter in the URL is "threshold".')
        async with request.form(max_files=MAX_FILES) as form:  # which deletes the uploads at its end
            uploads = [value for value in form.getlist('files') if isinstance(value, UploadFile)]
            if not uploads or len(uploads) != len(form.multi_items()):
                raise HTTPException(400, _USAGE)
            return await run_in_threadpool(_records_for, service, uploads, threshold)

    return router
