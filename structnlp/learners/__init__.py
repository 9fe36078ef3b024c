"""Ways of learning, as Lightning modules. They see a distribution's public queries and hold no decoder.

Import them from their own modules: a model needs only ``protocol``, and so loads without Lightning.
"""
