"""Blur, camera and bokeh synthesis."""
