# @package _global_
# Parts of speech, heads and relations from words: BiLSTM, biaffine scores, tree CRF
defaults:
  - /encoder: lstm
  - /learner: crf
  - _self_
  - optional /recipe/dependency/neural: ${encoder}

model:
  arc_size: 256  # of a word's vector as a head or a dependent, for scoring arcs
  relation_size: 100  # likewise, for scoring relations
  dropout: 0.33
  projective: auto  # true forbids crossing arcs, false allows them, auto follows the training trees
  siblings: false  # whether to score pairs of adjacent dependents too; trees are then projective
  sibling_size: 64  # like arc_size, for scoring siblings
  decoding: best  # the most probable tree; or mbr, the one with the most expected correct heads

trainer:
  max_epochs: 45
