# @package _global_
defaults:
  - override /hydra/launcher: submitit_slurm

cluster:
  partition: null  # by default the cluster's
  account: null
  minutes: 240  # the time limit of one attempt
  max_timeouts: 20  # how often a job that reaches it is requeued; a pre-empted one always is
  cpus_per_task: 4  # and so the threads of each rank
  mem_gb: 32  # on each node

hydra:
  launcher:
    name: structnlp
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    partition: ${cluster.partition}
    account: ${cluster.account}
    timeout_min: ${cluster.minutes}
    max_num_timeout: ${cluster.max_timeouts}
    cpus_per_task: ${cluster.cpus_per_task}
    mem_gb: ${cluster.mem_gb}
    setup:
      - export OMP_NUM_THREADS=${cluster.cpus_per_task}
      - export SRUN_CPUS_PER_TASK=${cluster.cpus_per_task}
      - export SLURM_KILL_BAD_EXIT=1
