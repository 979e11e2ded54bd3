# Appendix B.2. MMDetection's 1x schedule already has the 500 steps of warm-up and the drops after epochs 8 and 11.
_base_ = ['mmdet::_base_/schedules/schedule_1x.py', 'mmdet::_base_/default_runtime.py', './plugin.py']

total_batch_size = 16
optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    optimizer=dict(_delete_=True, type='AdamW', lr=1e-4, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0.0, custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))),
)
