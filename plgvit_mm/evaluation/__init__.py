"""The metrics that the OpenMMLab libraries lack, and the report of a model's mistakes.

The metrics take the ground truth from the dataset, so there is no second label file that could disagree with it.
"""
