"""The HTML of the pages. Nothing here depends on Gradio."""
