# @package trainer.logger
_target_: pytorch_lightning.loggers.TensorBoardLogger
save_dir: null  # by default the run's own folder
name: tensorboard
version: ""  # the same for a resumed run, whose curves then go on
default_hp_metric: false
