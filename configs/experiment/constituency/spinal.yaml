# @package _global_
# Parts of speech and phrase structure from words: spines and adjunctions, with features of grammatical relations
defaults:
  - /linear@_global_
  - /constituency@_global_
  - /learner: perceptron
  - _self_

data:
  batch_words: 400

trainer:
  max_epochs: 7

model:
  alpha: 0.003  # an adjunction is pruned if its marginal is under this share of its modifier's likeliest; 0 keeps all
  siblings: true  # whether to score each adjunction with its head's previous modifier on that side
  grandchildren: true  # whether to score each adjunction with its modifier's outermost modifiers
  margin: 3.0  # in training, added to the score of each wrong attachment and of each wrong spine
  folds: 4  # copies of the tagger and the pruner, each of which leaves out a part of the training trees
  lowercase: false  # whether to ignore case, in training and in parsing
  table_size: auto  # the scale of the tables that features are hashed into; by default 30 a word, up to 2**23
  tag_templates:  # the tagger's features
    - bias
    - word
    - lower[-2..2]
    - lower[-1..0] lower[0..1]
    - prefix1
    - prefix2
    - prefix3
    - suffix1
    - suffix2
    - suffix3[-1..1]
    - suffix4
    - suffix2[-1]
    - suffix2[1]
    - shape[-1..1]
    - shape suffix2
    - shape suffix1
    - shape[-1] shape shape[1]
    - lower[-1] suffix2
    - suffix2 lower[1]
    - lower[-1] shape
    - hyphen
    - capitals
    - digits
  pruning_arc_templates:  # tag is the tagger's best, coarse its first two letters, and column each of those in turn
    - direction distance
    - head.column dependent.column direction (distance)
    - head.tag direction distance
    - dependent.tag direction distance
    - head.lower direction (distance)
    - dependent.lower direction (distance)
    - head.lower dependent.lower direction
    - head.lower dependent.coarse direction (distance)
    - head.coarse dependent.lower direction (distance)
    - head.suffix2 dependent.coarse direction
    - head.coarse dependent.suffix2 direction
    - head.coarse between.tag dependent.coarse direction
    - head.coarse head.tag[-1] dependent.coarse direction (distance)
    - head.coarse head.tag[1] dependent.coarse direction (distance)
    - head.coarse dependent.coarse dependent.tag[-1] direction (distance)
    - head.coarse dependent.coarse dependent.tag[1] direction (distance)
    - head.coarse head.coarse[-1] dependent.coarse dependent.coarse[-1] direction
    - head.coarse head.coarse[-1] dependent.coarse dependent.coarse[1] direction
    - head.coarse head.coarse[1] dependent.coarse dependent.coarse[-1] direction
    - head.coarse head.coarse[1] dependent.coarse dependent.coarse[1] direction
    - head.coarse head.lower[-1] dependent.coarse direction
    - head.coarse dependent.coarse dependent.lower[-1] direction
    - head.coarse dependent.coarse dependent.lower[1] direction
  pruning_spine_templates:  # the features of a spine, for the pruner
    - own_spine
    - phrases
    - phrases dependent.lower[-1..1]
    - own_spine dependent.lower
    - phrases dependent.shape
    - phrases dependent.tag[-2..2]
    - own_spine dependent.tag[-1]
    - own_spine dependent.tag[1]
    - phrases dependent.coarse[-2..1] dependent.coarse[-1..2]
    - phrases dependent.coarse[-1] dependent.coarse dependent.coarse[1]
    - phrases dependent.coarse dependent.coarse[1] dependent.coarse[2]
    - phrases dependent.lower dependent.coarse[1]
    - phrases dependent.lower dependent.coarse[-1]
  pruning_label_templates:  # and those that also read its head
    - own_spine head.tag direction
    - phrases head.coarse direction (distance)
    - own_spine direction distance
    - phrases head.lower direction
    - phrases head.coarse dependent.lower direction
    - phrases head.coarse dependent.coarse[-1] direction
    - phrases head.coarse dependent.coarse[1] direction
    - phrases head.coarse head.coarse[-1] direction
    - phrases head.coarse head.coarse[1] direction
  spine_templates:  # spine and top are the pruner's best spine and its last label
    - own_spine (dependent.lower)
    - phrases dependent.lower[-2..2]
    - phrases dependent.tag[-2..2]
    - phrases dependent.spine[-1..1]
    - phrases dependent.coarse[-2..1] dependent.coarse[-1..2]
    - own_spine dependent.tag[-1]
    - own_spine dependent.tag[1]
    - own_tag dependent.lower[-1..1]
    - own_tag dependent.tag[-1..1]
    - own_tag dependent.suffix2
    - own_tag dependent.suffix3
    - own_tag dependent.shape
  relation_templates:  # a relation is its parent, head_child and label
    - relation direction kind (distance)
    - relation direction head_tag (own_tag)
    - relation direction own_tag
    - relation direction head.lower (own_tag)
    - relation direction dependent.lower (head_tag)
    - relation direction head.lower dependent.lower
    - relation direction head.tag[-1]
    - relation direction head.tag[1]
    - relation direction dependent.tag[-1]
    - relation direction dependent.tag[1]
    - relation direction head.suffix3
    - relation direction dependent.suffix3
    - relation direction head.shape dependent.shape
    - relation direction between.tag
    - parent direction head.lower (distance)
    - parent direction dependent.lower (distance)
    - label direction head.lower (distance)
    - label direction dependent.lower
    - head_child direction head.lower
    - head_child direction dependent.lower
    - parent label direction (distance)
    - head_tag own_tag direction (distance)
    - head_tag label direction (distance)
    - head.lower dependent.lower (direction)
    - head.lower own_tag direction (distance)
    - head_tag dependent.lower direction (distance)
    - head.suffix3 dependent.lower direction
    - head.coarse between.tag dependent.coarse direction
    - head.coarse between.top label direction
    - head.coarse head.tag[-1] label direction (distance)
    - head.coarse head.tag[1] label direction (distance)
    - parent own_tag dependent.tag[-1] direction (distance)
    - parent own_tag dependent.tag[1] direction (distance)
    - head.coarse head.coarse[-1] dependent.coarse dependent.coarse[-1] direction
    - head.coarse head.coarse[-1] dependent.coarse dependent.coarse[1] direction
    - head.coarse head.coarse[1] dependent.coarse dependent.coarse[-1] direction
    - head.coarse head.coarse[1] dependent.coarse dependent.coarse[1] direction
    - parent label head.lower[-1] direction
    - parent label head.lower[1] direction
    - parent label dependent.lower[-1] direction
    - parent label dependent.lower[1] direction
  adjunction_templates:  # those that read whole spines
    - head_spine position label direction
    - head_phrases position label kind direction (distance)
    - head_phrases position phrases direction
    - head_phrases position own_spine direction
    - head_phrases position dependent.lower direction
    - relation own_spine direction
    - relation phrases direction (head.lower)
  outermost_templates:  # of a word's last modifier on a side
    - head_phrases position kind direction (distance)
    - head_phrases position label direction
    - head_spine position label direction
    - head_phrases position own_spine direction
    - head_phrases position dependent.lower direction
    - relation direction (head.lower)
  extent_templates:  # of a spine with the first or the last word under it
    - label side distance
    - phrases side distance
    - own_spine side distance
    - label side edge.lower[-1..1]
    - label side edge.tag[-2..2]
    - label side edge.coarse[-2..1] edge.coarse[-1..2]
    - phrases side edge.tag[-1..1]
    - label side edge.shape[-1..0] edge.shape[0..1]
    - label side head.lower distance
    - label side head.lower edge.coarse[-1..1]
    - label side edge.coarse[-1] distance
    - label side edge.coarse[1] distance
  sibling_templates:  # its_relation and its_label are those that the pruner finds likeliest for the third word
    - relation direction its_label (sibling_distance)
    - relation direction kind its_relation
    - relation direction sibling.tag (own_tag)
    - relation direction its_label head_tag
    - relation direction sibling.lower
    - relation direction its_label dependent.lower
    - relation direction its_label head.lower
    - head_tag own_tag sibling.tag direction
    - own_tag sibling.tag direction (sibling_distance)
    - head.coarse dependent.coarse sibling.coarse direction
    - dependent.lower sibling.lower direction
    - dependent.lower sibling.tag direction
    - own_tag sibling.lower direction
    - label its_label direction
    - parent label sibling.coarse sibling.coarse[1] direction
    - parent label sibling.coarse sibling.coarse[-1] direction
  grandchild_templates:
    - relation direction side its_label
    - relation direction side its_relation
    - relation direction side grandchild.tag (own_tag)
    - relation direction side its_label head_tag
    - relation direction side grandchild.lower
    - relation direction side its_label dependent.lower
    - relation direction side its_label head.lower
    - head_tag own_tag grandchild.tag direction side
    - head.coarse dependent.coarse grandchild.coarse direction side
    - head.lower grandchild.lower direction side
    - head.lower grandchild.tag direction side
    - head.coarse grandchild.lower direction side
    - head.coarse dependent.lower grandchild.lower direction side
    - head.coarse dependent.lower grandchild.tag direction side
    - head.coarse dependent.lower grandchild.shape direction side
    - head.lower dependent.lower grandchild.coarse direction side
