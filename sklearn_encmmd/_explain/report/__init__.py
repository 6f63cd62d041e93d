"""An explanation as one self-contained web page."""
