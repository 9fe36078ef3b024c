"""Translation as parsing with spinal tree-adjoining grammar (Carreras and Collins 2009)."""
