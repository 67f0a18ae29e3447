"""Classifiers: what do I ask?"""
