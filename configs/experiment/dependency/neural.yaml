# @package _global_
# Parts of speech, heads and relations from words: BiLSTM, biaffine scores, projective tree CRF
defaults:
  - /encoder: lstm
  - /learner: crf
  - _self_
  - optional /recipe/dependency/neural: ${encoder}

model:
  arc_size: 256  # of a word's vector as a head or a dependent, for scoring arcs
  relation_size: 100  # likewise, for scoring relations
  dropout: 0.33

trainer:
  max_epochs: 45
