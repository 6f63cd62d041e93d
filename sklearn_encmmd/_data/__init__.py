"""Raw rows and their schema. No other code looks at the type of a container."""
