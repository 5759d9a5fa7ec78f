"""`action-order`: do learned dynamics hold when known actions come in a new order?"""
