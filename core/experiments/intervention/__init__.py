"""`intervention`: does it predict the effect of an action, or only its correlate?"""
