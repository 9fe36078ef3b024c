# @package _global_
defaults:
  - em

learner:
  _target_: structnlp.learners.direct.DirectLearner
  history: 6  # the steps that L-BFGS remembers, at two copies of the weights each
