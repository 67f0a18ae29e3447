"""Settings: what is connected?"""
