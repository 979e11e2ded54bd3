_base_ = './box_pipelines.py'

data_root = 'data/bdd100k'
_base_.train_pipeline[2].scale = _base_.test_pipeline[1].scale = (1280, 720)
train_dataloader = dict(
    dataset=dict(
        type='BDD100KDetDataset',
        data_root=data_root,
        split='train',
        filter_cfg=dict(filter_empty_gt=True),
        pipeline=_base_.train_pipeline,
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(
        type='BDD100KDetDataset', data_root=data_root, split='val', test_mode=True, pipeline=_base_.test_pipeline
    )
)
val_evaluator = test_evaluator = dict(type='BDD100KMetric')
