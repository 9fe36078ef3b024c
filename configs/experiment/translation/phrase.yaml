# @package _global_
# Translations from source words: phrase pairs and n-gram models, searched by a stack decoder
defaults:
  - /translation@_global_
  - _self_

model:
  beam: 50  # hypotheses kept for each number of covered source words
  distortion_limit: 6  # the longest jump in the source, up to 60; 0 keeps its order
