"""Results: what did it say, and how sure?"""
