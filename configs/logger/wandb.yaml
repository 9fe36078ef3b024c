# @package trainer.logger
_target_: pytorch_lightning.loggers.WandbLogger
save_dir: null  # by default the run's own folder
project: structnlp
