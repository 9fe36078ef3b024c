# @package _global_
# Parts of speech and phrase structure from words: Collins's head-driven models
defaults:
  - /linear@_global_
  - /constituency@_global_
  - /learner: em
  - _self_

model:
  complements: true  # model 2, in which a head chooses its complements first; false gives model 1
  smoothing: 3.0  # a context seen c times with u distinct outcomes has the weight c / (c + smoothing * u)
  min_count: 2  # words seen less often are all one unknown word
  threshold: 0.005  # parsing drops what the plain grammar finds less probable than this

trainer:
  enable_progress_bar: false
