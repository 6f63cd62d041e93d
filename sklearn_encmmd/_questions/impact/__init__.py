"""Does the change hurt a model? `question.py` asks, and the other files compute."""
