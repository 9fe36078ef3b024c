"""Non-projective dependency trees: the spanning trees of a sentence's arcs, which no chart can hold."""
