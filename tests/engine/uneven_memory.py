"""Run on two ranks by test_memory_probe.py. The loss has a collective, as GFL's has, and rank 0 has less memory."""

from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.distributed as dist
from mmengine.dataset import pseudo_collate
from mmengine.model import BaseModel, ImgDataPreprocessor, MMDistributedDataParallel
from mmengine.optim import OptimWrapper
from mmengine.structures import BaseDataElement

import plgvit_mm  # noqa: F401  before any upstream module
from plgvit_mm.engine.batch import BatchPlan
from plgvit_mm.engine.memory_probe import fit_micro_batch


class ModelWithCollective(BaseModel):
    def __init__(self, most_images):
        super().__init__(ImgDataPreprocessor())
        self.most_images = most_images
        self.conv = torch.nn.Conv2d(3, 1, 1)

    def forward(self, inputs, data_samples, mode):
        from mmdet.utils import reduce_mean

        if len(inputs) > self.most_images:
            raise torch.cuda.OutOfMemoryError
        return dict(loss=self.conv(inputs).sum() / reduce_mean(inputs.sum()))


def main():
    dist.init_process_group('gloo', timeout=timedelta(seconds=120))
    rank = dist.get_rank()
    model = MMDistributedDataParallel(module=ModelWithCollective(most_images=2 if rank == 0 else 4))
    samples = [dict(inputs=torch.ones(3, 8, 8), data_samples=BaseDataElement())]
    runner = SimpleNamespace(
        model=model,
        plan=BatchPlan(ranks=2, images_per_rank=4, max_micro_batch=4),
        optim_wrapper=OptimWrapper(torch.optim.SGD(model.parameters(), lr=0.1)),
        train_dataloader=SimpleNamespace(dataset=samples, collate_fn=pseudo_collate),
    )
    plan = fit_micro_batch(runner, (8, 8))
    model.train_step(pseudo_collate(samples), runner.optim_wrapper)  # the ranks are still in step
    Path(f'passes_{rank}.txt').write_text(str(plan.micro_batch_sizes()))
    dist.destroy_process_group()


if __name__ == '__main__':
    main()
