# @package _global_
# Parts of speech and phrase structure from words: the treebank grammar, with parent annotation
defaults:
  - /linear@_global_
  - /constituency@_global_
  - /learner: em
  - _self_

model:
  vertical: 2  # a phrase's symbol names itself and this many ancestors less one; 1 is the plain grammar
  horizontal: 2  # how many of its children a partial phrase remembers; 1000 keeps every rule whole

trainer:
  enable_progress_bar: false
