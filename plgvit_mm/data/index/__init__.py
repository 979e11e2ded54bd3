"""The index of a dataset, which records each image's split so that no image ever changes sides."""
