# What makes a config ours under any launcher, upstream's train.py included.
custom_imports = dict(imports=['plgvit_mm'])
runner_type = 'PLGViTRunner'
