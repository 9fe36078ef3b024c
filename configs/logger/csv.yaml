# @package trainer.logger
_target_: pytorch_lightning.loggers.CSVLogger
save_dir: null  # by default the run's own folder
name: csv
