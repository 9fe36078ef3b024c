# @package _global_
# Parts of speech and phrase structure from words: a grammar with latent substates, learnt by split and merge
defaults:
  - /linear@_global_
  - /constituency@_global_
  - /learner: em
  - _self_

model:
  grammars: 3  # learnt from different random splits, and multiplied in parsing
  cycles: 4  # each splits every substate in two; from 0 to 6
  split_iterations: 12  # of EM after each split
  merge_iterations: 3  # of EM after each merge
  merge_share: 0.5  # of the new pairs, those that help least, are merged again
  rule_smoothing: 0.01  # the weight of the mean over a parent's substates
  word_smoothing: 0.1  # likewise for a tag's words; at 0, a word also borrows nothing from others of its spelling
  threshold: 0.001  # parsing drops what a coarser grammar finds less probable than this

trainer:
  enable_progress_bar: false
