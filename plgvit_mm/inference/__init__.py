"""``plgvit infer``: images and videos in, pictures and JSON lines out."""
