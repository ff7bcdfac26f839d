"""The steps around the model. pipeline.py calls them in this order:

request, annotate, segment, recall, search, align, project, render, verify, fallback, links
"""
