"""Which splits of the pool are equally likely, and how to draw them."""
