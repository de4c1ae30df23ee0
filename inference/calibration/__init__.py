"""From pixels to millimetres: the lens, and where the camera looks."""
