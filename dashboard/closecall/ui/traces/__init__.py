"""Traces: what happened in each run?"""
