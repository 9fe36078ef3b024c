# @package _global_
# Links between the words of parallel text: IBM Model 1 and then an HMM, in both directions
defaults:
  - /linear@_global_
  - /learner: em
  - _self_
  - optional /recipe/translation/align: ${learner}

model:
  model1_iterations: 5
  hmm_iterations: 5  # these follow; with 0, the aligner is Model 1
  symmetrization: grow-diag-final-and  # or intersection, union, posterior, source-to-target, target-to-source
  threshold: 0.5  # for posterior: the least mean of a link's probabilities in the two directions
  agreement: true  # whether the HMM's E-step counts a link only as far as both directions believe it
  null_probability: 0.2  # that the HMM links a word to none
  smoothing: 3.0  # a count added for each word, and spread over all the words of the other language
  lowercase: true  # whether case is ignored
  features: false  # whether pairs share weights by their stems, edit distance and common prefix
  dictionary: null  # a file of `source target` lines, as a further feature
  encoding: utf-8  # of that file
  l2: 0.1  # C in a penalty of C/2 |w|² on the features' weights

data:
  batch_words: 50000

trainer:
  enable_progress_bar: false
