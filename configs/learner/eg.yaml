# @package _global_
learner:
  _target_: structnlp.learners.exponentiated_gradient.EGLearner
  loss: log-linear  # or max-margin
  l2: 1.0  # C in a penalty of C/2 times the squared weights
  tolerance: 0.02  # training stops when the duality gap is this share of the objective

data:
  batch_words: 300

trainer:
  max_epochs: 100
