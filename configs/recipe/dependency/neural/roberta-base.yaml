# @package _global_
model:
  arc_size: 512
  relation_size: 128
  dropout: 0.33

data:
  batch_words: 1000

learner:
  lr: 0.001
  warmup: 0.1

trainer:
  max_epochs: 20
