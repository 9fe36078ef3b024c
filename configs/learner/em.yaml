# @package _global_
learner:
  _target_: structnlp.learners.em.EMLearner

data:
  batch_words: 20000

trainer:
  max_epochs: -1  # no limit; an epoch is one iteration, and the model says when it has had enough
  precision: 32-true
  gradient_clip_val: null
  limit_val_batches: 0  # the dev set is scored once, at the end; 1.0 scores it after each iteration
