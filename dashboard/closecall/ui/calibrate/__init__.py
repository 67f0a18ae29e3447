"""Calibrate: which floor can I defend?"""
