"""Downloading datasets and files from the Hugging Face Hub."""
