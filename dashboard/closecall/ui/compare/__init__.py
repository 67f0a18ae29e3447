"""Compare: should I switch?"""
