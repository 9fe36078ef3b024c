# @package _global_
model:
  dropout: 0.1

learner:
  lr: 0.002
  warmup: 0.06

data:
  batch_words: 500

trainer:
  max_epochs: 8
