# @package _global_
# Parts of speech, chunks or entities from sparse features: a linear chain
defaults:
  - /linear@_global_
  - /templates: default
  - /learner: crf
  - _self_

model:
  feature_function: null  # module.name of a Python function that takes the place of the templates
  common_count: 5  # a feature seen less often has weights only for the tags that it was seen with
  fill_columns: true  # whether to train taggers for the input's other columns, so that plain words can be tagged
  beam: 0  # the width of a beam search, or 0 for Viterbi
