# @package _global_
defaults:
  - override /hydra/launcher: submitit_local

cluster:
  minutes: 10080  # the time limit of one attempt; every job of a sweep starts at once, on this machine

hydra:
  launcher:
    timeout_min: ${cluster.minutes}
