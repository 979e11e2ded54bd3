"""Which exceptions are the user's to mend, and what to say about them."""

import re

from ..errors import UserError

MEMORY_ADVICE = """Each of these lowers the memory use of training and keeps the recipe:
  --cfg-options train_dataloader.batch_size=N   fewer images a pass; total_batch_size still holds
  --cfg-options model.backbone.with_cp=True     recompute the blocks in the backward pass
  --amp                                         mixed precision
  more GPUs
For validation and testing, lower val_dataloader.batch_size or test_dataloader.batch_size. Smaller images also help.
--resume continues from the last checkpoint."""
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc")
_WORKER_MEMORY = re.compile(r'DataLoader worker.*(Killed|Bus error)|unable to .* shared memory', re.DOTALL)


def explain(error: Exception) -> str | None:
    """The message for an error, or ``None`` for a fault of the program, which deserves its traceback."""
    text = str(error)
    if 'Original Traceback' in text:  # raised in a loader's worker
        text = re.split(r'^[\w.]+(?:Error|Exception): ', text, flags=re.MULTILINE)[-1].strip()
    if _WORKER_MEMORY.search(text):
        return 'the data loader ran out of memory. Lower train_dataloader.num_workers, or enlarge /dev/shm.'
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(text)):
        return f'out of memory. {MEMORY_ADVICE}'
    if isinstance(error, (UserError, OSError)) or text.startswith('failed to load image'):
        return text
    return None
