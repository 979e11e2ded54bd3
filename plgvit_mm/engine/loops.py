"""Training loops that resume at the next batch. They advance the sampler, and load none of the batches they skip."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop
from torch import nn
from torch.utils.data import DataLoader

from ..errors import UserError
from ..models.arch import is_count


def _loader_for_batches(loader: DataLoader[Any], batches: Iterable[list[int]]) -> DataLoader[Any]:
    """Return a loader like this one that loads the given batches of indices."""
    return DataLoader(
        loader.dataset,
        batch_sampler=batches,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        pin_memory=loader.pin_memory,
        worker_init_fn=loader.worker_init_fn,
        prefetch_factor=loader.prefetch_factor,
    )


class ResumingEpochLoop(EpochBasedTrainLoop):
    """MMEngine's epoch-based loop, able to start and to stop in the middle of an epoch.

    Attributes:
        batches_done: The number of batches that the current epoch has taken. Resuming sets it.
    """

    batches_done = 0

    def run_epoch(self) -> None:
        """Train on the rest of the current epoch."""
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        loader = self.dataloader
        if self.batches_done:
            remaining_batches = list(loader.batch_sampler)[self.batches_done :]
            loader = _loader_for_batches(loader, remaining_batches)
        for index, batch in enumerate(loader, start=self.batches_done):
            self.batches_done = index + 1
            self.run_iter(index, batch)
            is_last_epoch = self._epoch + 1 >= self._max_epochs
            if is_last_epoch and self._iter >= self._max_iters:  # a time budget can end in the middle of an epoch
                break
        self.batches_done = 0
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1


class ResumingIterLoop(IterBasedTrainLoop):
    """MMEngine's iteration-based loop, which resumes without loading the batches of the finished iterations."""

    def _all_batches(self) -> Iterator[list[int]]:
        """Yield the indices of every batch of the run, from its first iteration on."""
        batch_sampler = self.dataloader.batch_sampler
        sampler = batch_sampler.sampler
        if isinstance(sampler, InfiniteSampler):
            sampler.indices = sampler._indices_of_rank()  # the first loader's prefetching has advanced it
        for epoch in itertools.count():
            if hasattr(sampler, 'set_epoch'):
                sampler.set_epoch(epoch)
            yield from batch_sampler

    def run(self) -> nn.Module:
        """Train until the last iteration, and return the model."""
        if self._iter:
            self.dataloader._iterator = None  # this frees its persistent workers
            remaining_batches = itertools.islice(self._all_batches(), self._iter, None)
            loader = _loader_for_batches(self.dataloader, remaining_batches)
            # The parent class throws away one item for each finished iteration.
            placeholders = itertools.repeat(None, self._iter)
            self.dataloader_iterator = itertools.chain(placeholders, loader)
        return super().run()


_RESUMING_LOOPS = {'EpochBasedTrainLoop': ResumingEpochLoop, 'IterBasedTrainLoop': ResumingIterLoop}


def with_resuming_loop(train_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of ``train_cfg`` with our loop in place of MMEngine's. Any other type of loop stays."""
    loop_cfg = dict(train_cfg)
    val_interval = loop_cfg.get('val_interval', 1)
    if not is_count(val_interval):
        raise UserError(
            f'train_cfg.val_interval must be a positive integer, not {val_interval!r}. '
            '--no-validate turns validation off.'
        )
    if 'type' not in loop_cfg:
        by_epoch = loop_cfg.pop('by_epoch')
        loop_cfg['type'] = 'EpochBasedTrainLoop' if by_epoch else 'IterBasedTrainLoop'
    if loop_cfg['type'] in _RESUMING_LOOPS:
        loop_cfg['type'] = _RESUMING_LOOPS[loop_cfg['type']]
    return loop_cfg


def batches_done_in_epoch(loop: object) -> int:
    """Return how far a loop is into an unfinished epoch, in batches. For a loop without that count, return 0."""
    return getattr(loop, 'batches_done', 0)
