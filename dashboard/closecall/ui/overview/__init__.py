"""Overview: is anything wrong?"""
