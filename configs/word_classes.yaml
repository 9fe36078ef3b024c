# @package _global_
model:
  states: 45  # the number of classes, unless a dictionary or labelled sentences name them
  restarts: 1  # the number of random starts, of which the most likely is kept
  stop: true  # whether a sentence's last state also draws its end
  dictionary: null  # a file of lines `word tag tag ...`; a word that it leaves out may take any tag
  dictionary_corpus: null  # a tagged file, whose words may take the tags that they have there
  labelled: null  # a tagged file whose counts give the start
  labelled_sentences: auto  # how many of its first sentences to count; by default all
  label: ${data.label}  # the column of the tags in those two files
  encoding: utf-8  # of the three files

trainer:
  enable_progress_bar: false
