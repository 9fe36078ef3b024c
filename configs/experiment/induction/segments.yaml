# @package _global_
# Words or morphemes from unsegmented strings: a unigram model of pieces, learnt without labels
defaults:
  - /linear@_global_
  - /learner: em
  - _self_

model:
  unit: lines  # what is cut: lines, whose spaces are ignored; or the tokens between spaces; or types, each token once
  pieces: substrings  # or words, to split compounds into words of the training text
  longest: 10  # characters in a substring
  min_count: 3  # a rarer substring or word is no piece; a single character is always a substring
  shortest: 4  # with pieces=words, the fewest characters in a part of a compound
  links: []  # with pieces=words, what may follow a part, such as [s] in German
  length_power: 1.45  # a piece's length to this power is its penalty; 1 for none, and more for shorter pieces
  features: false  # whether pieces share weights for their length, vowels and the kinds of character at their ends
  l2: 0.1  # with features, C in a penalty of C/2 times the squared weights
  smoothing: 0.001  # without features, the count that is added to each piece
  iterations: 100  # the most passes from one start
  tolerance: 0.0001  # a start ends when ten passes gain less than this share of the objective
  restarts: 1  # the number of starts, of which the likeliest is kept
  m_steps: 10  # with features and EM, the evaluations by L-BFGS in an M-step

trainer:
  enable_progress_bar: false
