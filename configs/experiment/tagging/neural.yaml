# @package _global_
# Parts of speech, chunks or entities from words: BiLSTM, linear-chain CRF
defaults:
  - /encoder: lstm
  - /learner: crf
  - _self_

encoder:
  layers: 2
  language_model_weight: 0.1

trainer:
  max_epochs: 30
