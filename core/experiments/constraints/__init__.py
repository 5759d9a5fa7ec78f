"""`constraints`: do its rollouts obey the energy law of the regime?"""
