_base_ = './narrow_plgvit_eurosat5.py'

# MMPreTrain's Swin, since its neck refuses the list that MMDetection's returns.
arch = dict(embed_dims=32, depths=(2, 2, 2, 2), num_heads=(2, 4, 8, 16))
model = dict(
    backbone=dict(_delete_=True, type='SwinTransformer', arch=arch, img_size=64, pad_small_map=True, drop_path_rate=0.0)
)
