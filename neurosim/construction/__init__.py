"""Making networks: graphs by their shape, target functions, training, and the polynomial basis layer."""
