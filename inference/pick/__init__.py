"""Suction picks from one camera: scoring the bin, watching its rim, choosing a spot, learning from outcomes."""
