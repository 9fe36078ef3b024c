_target_: structnlp.learners.likelihood.LikelihoodLearner
lr: 0.005  # AdamW's highest learning rate, which falls to 0 by the last step
warmup: 0.02  # the share of all steps over which the rate rises
weight_decay: 0.05
