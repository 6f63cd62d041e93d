"""Where, and by how much, samples differ."""
