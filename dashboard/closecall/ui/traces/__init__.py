"""Traces: what happened?"""
