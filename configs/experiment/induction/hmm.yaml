# @package _global_
# Word classes from unlabelled text: a hidden Markov model, by Baum-Welch
defaults:
  - /linear@_global_
  - /word_classes@_global_
  - /learner: em
  - _self_

model:
  truecase: false  # whether to lower a sentence's first capital, if the word is more common without it
  iterations: 200  # the most passes from one start
  tolerance: 0.00001  # a start ends when ten passes gain less than this share of the objective
  smoothing: 0.001  # added to every count
  noise: 1.0  # the standard deviation of a start's log-probabilities
