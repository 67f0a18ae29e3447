"""Review: what is the truth here?"""
