model = dict(backbone=dict(type='PLGViT', arch=dict(embed_dims=8, depths=(1, 1, 1, 1), head_dim=4), global_window_size=4))
