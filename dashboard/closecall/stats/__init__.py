"""Private. Arrays in, numbers out: calibration, floors and agreement."""
