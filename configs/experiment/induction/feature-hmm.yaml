# @package _global_
# Word classes from unlabelled text: an HMM whose emissions are log-linear in a word's spelling
defaults:
  - /linear@_global_
  - /word_classes@_global_
  - /learner: direct
  - _self_

model:
  features:  # attributes of a word, each paired with its state
    - word
    - digits
    - hyphen
    - capitals
    - suffix1
    - suffix2
    - suffix3
  truecase: true  # whether to lower a sentence's first capital, if the word is more common without it
  l2: 1.0  # C in a penalty of C/2 times the squared weights
  iterations: 200  # the most passes from one start
  tolerance: 0.00001  # a start ends when ten passes gain less than this share of the objective
  m_steps: 10  # evaluations by L-BFGS in each M-step of learner=em
  preconditioned: false  # true climbs faster under learner=direct, but to worse classes
  smoothing: 0.0  # added to every count
  noise: 0.01  # the standard deviation of a start's weights
