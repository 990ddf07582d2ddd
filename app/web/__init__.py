"""The web app: the Gradio page, with one module for each tab, and the HTTP API."""
