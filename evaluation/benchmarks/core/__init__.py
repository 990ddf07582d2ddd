"""The framework that every benchmark builds on."""
