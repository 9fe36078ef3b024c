# @package _global_
# Heads and relations from sparse features of words and tags: arcs, and optionally siblings and grandparents
defaults:
  - /linear@_global_
  - /learner: crf
  - _self_

model:
  projective: auto  # or true, false; by default projective unless the training trees often have crossing arcs
  decoding: best  # or mbr, for the tree with the most expected correct heads
  siblings: false  # whether to score each dependent with its head's previous one on that side
  grandparents: false  # whether to score each arc with the arc above it
  threshold: 0.001  # with either, a head is pruned if its marginal is under this share of the likeliest head's
  candidates: 10  # and a word keeps at most so many heads
  fill_columns: true  # whether to train taggers, so that plain words can be parsed
  table_size: auto  # the number of weights that arcs' features are hashed into; by default 30 a word, up to 2**23
  templates:  # the features of an arc; column is upos, and then xpos
    - direction distance
    - head.lower (direction distance)
    - dependent.lower (direction distance)
    - head.lower dependent.lower (direction distance)
    - head.column (direction distance)
    - dependent.column (direction distance)
    - head.lower head.upos (direction distance)
    - dependent.lower dependent.upos (direction distance)
    - head.column dependent.column direction (distance)
    - head.lower dependent.column direction (distance)
    - head.column dependent.lower direction (distance)
    - head.lower head.upos dependent.upos direction (distance)
    - head.upos dependent.lower dependent.upos direction (distance)
    - head.suffix3 dependent.upos direction
    - head.upos dependent.suffix3 direction
    - head.upos head.shape dependent.upos dependent.shape direction (distance)
    - head.upos between.upos dependent.upos direction (distance)
    - head.xpos between.xpos dependent.xpos direction
    - head.column head.column[-1] dependent.column dependent.column[-1] direction (distance)
    - head.column head.column[-1] dependent.column dependent.column[1] direction (distance)
    - head.column head.column[1] dependent.column dependent.column[-1] direction (distance)
    - head.column head.column[1] dependent.column dependent.column[1] direction (distance)
    - head.column head.column[-1] dependent.column direction (distance)
    - head.column head.column[1] dependent.column direction (distance)
    - head.column dependent.column dependent.column[-1] direction (distance)
    - head.column dependent.column dependent.column[1] direction (distance)
    - head.upos head.upos[-2] head.upos[-1] dependent.upos direction
    - head.upos head.upos[1] head.upos[2] dependent.upos direction
    - head.upos dependent.upos dependent.upos[-2] dependent.upos[-1] direction
    - head.upos dependent.upos dependent.upos[1] dependent.upos[2] direction
    - head.upos head.lower[-1] dependent.upos direction
    - head.upos head.lower[1] dependent.upos direction
    - head.upos dependent.upos dependent.lower[-1] direction
    - head.upos dependent.upos dependent.lower[1] direction
  sibling_templates:
    - head.column sibling.column dependent.column direction
    - sibling.column dependent.column direction (sibling_distance)
    - sibling.lower dependent.lower direction
    - sibling.lower dependent.upos direction
    - sibling.upos dependent.lower direction
    - head.lower sibling.upos dependent.upos direction
    - head.upos sibling.lower dependent.upos direction
    - head.upos sibling.upos dependent.lower direction
    - head.upos sibling.upos dependent.upos dependent.upos[-1] direction
    - head.upos sibling.upos sibling.upos[1] dependent.upos direction
  grandparent_templates:
    - grandparent.column head.column dependent.column head_direction direction
    - grandparent.column dependent.column head_direction direction
    - grandparent.lower dependent.lower head_direction direction
    - grandparent.lower dependent.upos head_direction direction
    - grandparent.upos dependent.lower head_direction direction
    - grandparent.lower head.upos dependent.upos head_direction direction
    - grandparent.upos head.lower dependent.upos head_direction direction
    - grandparent.xpos head.xpos dependent.lower head_direction direction
    - grandparent.upos head.upos dependent.lower head_direction direction
    - grandparent.upos grandparent.upos[-1] head.upos dependent.upos head_direction direction
    - grandparent.upos grandparent.upos[1] head.upos dependent.upos head_direction direction
  pruning_templates:  # few, so that the pruner is quick and does not learn the training trees by heart
    - direction distance
    - head.column dependent.column direction (distance)
    - head.lower dependent.upos direction
    - head.upos dependent.lower direction (distance)
    - head.upos between.upos dependent.upos direction
    - head.upos head.upos[-1] dependent.upos direction (distance)
    - head.upos head.upos[1] dependent.upos direction (distance)
    - head.upos dependent.upos dependent.upos[-1] direction (distance)
    - head.upos dependent.upos dependent.upos[1] direction (distance)
  relation_templates:  # the features of an arc of the chosen tree, each joined with its relation
    - direction distance
    - dependent.lower (direction)
    - head.lower direction
    - head.lower dependent.lower
    - dependent.suffix3 dependent.shape
    - dependent.column direction
    - head.column dependent.column direction (distance)
    - head.lower dependent.upos direction
    - head.upos dependent.lower direction
    - head.upos dependent.upos dependent.column[-1] direction
    - head.upos dependent.upos dependent.column[1] direction
    - head.upos head.column[-1] dependent.upos direction
    - head.upos head.column[1] dependent.upos direction
    - dependent.upos dependent.lower[-1]
    - dependent.upos dependent.lower[1]
    - head.upos dependent.upos first_child.column direction
    - head.upos dependent.upos last_child.column direction
    - head.upos dependent.upos first_child.lower
    - head.lower first_child.lower
    - grandparent.upos head.upos dependent.upos direction
