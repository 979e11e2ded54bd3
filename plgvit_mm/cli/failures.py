"""Decides which exceptions the user can fix, and writes the message for each."""

import re

from ..errors import UserError, explain_failed_import

MEMORY_ADVICE = """Each of these makes training use less memory, and keeps the training recipe:
  --cfg-options train_dataloader.batch_size=N   a smaller micro-batch; a step still uses total_batch_size images
  --cfg-options model.backbone.with_cp=True     recompute the activations in the backward pass
  --amp                                         mixed precision
  more GPUs
For validation and testing, lower val_dataloader.batch_size or test_dataloader.batch_size. Smaller images also help.
--resume continues from the last checkpoint."""
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc")
_WORKER_OUT_OF_MEMORY = re.compile(r'DataLoader worker.*(Killed|Bus error)|unable to .* shared memory', re.DOTALL)
_EXCEPTION_NAME = re.compile(r'^[\w.]+(?:Error|Exception): ', re.MULTILINE)


def explain(error: Exception) -> str | None:
    """Return the message for an error, or ``None`` if it is a bug of the program and needs its traceback."""
    if isinstance(error, ImportError):
        return explain_failed_import(error)

    text = str(error)
    if 'Original Traceback' in text:
        # A data loader's worker puts its whole traceback into the message. Only the last error's text is wanted.
        text = _EXCEPTION_NAME.split(text)[-1].strip()

    if _WORKER_OUT_OF_MEMORY.search(text):
        return 'the data loader ran out of memory. Lower train_dataloader.num_workers, or enlarge /dev/shm.'
    is_allocation_failure = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(text)
    if isinstance(error, MemoryError) or is_allocation_failure:
        return f'out of memory. {MEMORY_ADVICE}'
    if isinstance(error, (UserError, OSError)) or text.startswith('failed to load image'):
        return text
    return None
