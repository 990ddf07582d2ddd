"""Checking submitted models, the queue of jobs, and the worker that scores them."""
