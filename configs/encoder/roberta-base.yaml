defaults:
  - transformer
  - _self_

name: FacebookAI/roberta-base
lr: 0.00005
