"""Pictures, as scikit-learn displays. Matplotlib is imported only to draw one."""
