"""Compare: which one is best?"""
