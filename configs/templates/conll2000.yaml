# @package model
templates:  # the 19 windows of words and tags that CRF++ and CRFsuite use for chunking
  - word[-2..2]
  - word[-1..0] word[0..1]
  - column[-2..2]
  - column[-2..1] column[-1..2]
  - column[-2..0] column[-1..1] column[0..2]
