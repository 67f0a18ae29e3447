"""Data: what is loaded?"""
