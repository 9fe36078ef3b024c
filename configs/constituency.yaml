# @package _global_
model:
  head_rules: null  # a file of rules that takes the place of Collins's for English
  encoding: utf-8  # of that file
  punctuation: [",", ":", "``", "''", "."]  # tags whose words are not scored, and are heads only if a rule names them
  function_tags: []  # those to keep in labels and predict, such as [SBJ, TMP]
