# @package _global_
# Translations and their trees from source words: phrase pairs with spines, joined by adjunction
defaults:
  - /translation@_global_
  - _self_

model:
  parser: null  # the folder of a constituency model for the target language
  treebank: auto  # otherwise a corpus or a file to train a spinal parser on; auto is gum, or the sample for its own text
  tuning_rounds: 4  # 0 keeps the first weights, or those of init
  analyses: 3  # sets of spines and adjunctions kept for each phrase pair
  syntax_smoothing: 15.0  # how far the syntactic language model trusts its poorer contexts
  reordering_epochs: 2  # of training for the discriminative reordering model
  beam: 50  # coverages, with their n-gram states, kept for each number of covered source words
  parses: 12  # kept for each of those
  margin: 10.0  # how far a parse may fall behind the best of its entry, in log probability
  distortion_limit: 8  # the longest jump in the source, up to 60; 0 keeps its order
