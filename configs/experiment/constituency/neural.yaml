# @package _global_
# Parts of speech and phrase structure from words: BiLSTM, span scores, tree CRF
defaults:
  - /constituency@_global_
  - /encoder: lstm
  - /learner: crf
  - _self_
  - optional /recipe/constituency/neural: ${encoder}

model:
  span_size: 256  # of a word's vector as the first or last of a span, for scoring brackets
  label_size: 128  # likewise, for labelling them
  dropout: 0.33

trainer:
  max_epochs: 35
