"""`permanence`: does a model keep track of what it cannot see?"""
