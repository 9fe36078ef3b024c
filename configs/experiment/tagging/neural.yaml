# @package _global_
# Parts of speech, chunks or entities from words: BiLSTM, linear-chain CRF
defaults:
  - /encoder: lstm
  - /learner: crf
  - _self_

encoder:
  hidden_size: 200
  layers: 2
  language_model_weight: 0.2

learner:
  weight_decay: 0.1

trainer:
  max_epochs: 30
