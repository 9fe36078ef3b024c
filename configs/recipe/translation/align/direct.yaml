# @package _global_
model:
  model1_iterations: 30
  hmm_iterations: 30
  agreement: false
