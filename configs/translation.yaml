# @package _global_
model:
  segmenter: null  # the folder of an induction/segments model, which splits source words
  aligner:  # as in translation/align; links given as a third training file take its place
    model1_iterations: 5
    hmm_iterations: 5  # these follow; with 0, the aligner is Model 1
    symmetrization: grow-diag-final-and  # or intersection, union, posterior, source-to-target, target-to-source
  longest_phrase: 5  # words on each side of a phrase pair
  smoothing: true  # Kneser-Ney estimates of phrase probabilities; false gives relative frequencies
  phrase_table: null  # a table in Moses's text format, which takes the place of aligning and extracting
  reordering_table: null  # a Moses table of the kind msd-bidirectional-fe
  order: 4  # of the language model
  arpa: null  # an ARPA file, which takes the place of the language model of the training text
  encoding: utf-8  # of every file that is named under model
  escaped: auto  # whether the text has Moses's escapes already, so that those files spell its words as it does
  classes: 200  # word classes for a second language model; 0 leaves it out
  class_order: 6
  options: 20  # translations tried for each source phrase
  without: []  # features whose weights stay 0, such as [class_model]
  tuning_rounds: 5  # 0 keeps the first weights, or those of init
  tuning_k: 100  # translations of each dev sentence in a round
