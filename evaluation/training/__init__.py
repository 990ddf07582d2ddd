"""The training loop, and the fine-tuning and pre-training that use it."""
