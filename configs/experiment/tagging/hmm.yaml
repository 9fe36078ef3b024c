# @package _global_
# Parts of speech by counting: a hidden Markov model, with a suffix model for unknown words
defaults:
  - /linear@_global_
  - /learner: em
  - _self_

model:
  order: 3  # 2 for bigrams of tags, 3 for trigrams
  smoothing: 4.0  # how much each different tag seen after a history counts for the shorter history
  candidates: 8  # the most tags that are tried for one word
  tag_map: null  # a file of lines `tag replacement`, applied to the gold tags in training and scoring
  encoding: utf-8  # of that file

trainer:
  enable_progress_bar: false
