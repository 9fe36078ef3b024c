# @package _global_
model:
  span_size: 512
  label_size: 256

data:
  batch_words: 1000

learner:
  lr: 0.001
  warmup: 0.1

trainer:
  max_epochs: 20
