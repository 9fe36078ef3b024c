# @package _global_
# Parts of speech, chunks or entities from words: BiLSTM, linear-chain CRF
defaults:
  - /encoder: lstm
  - /learner: crf
  - _self_
  - optional /recipe/tagging/neural: ${encoder}

trainer:
  max_epochs: 30
