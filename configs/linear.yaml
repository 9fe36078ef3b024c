# @package _global_
trainer:
  accelerator: cpu  # sparse features run nowhere else
  precision: 32-true
  gradient_clip_val: null
