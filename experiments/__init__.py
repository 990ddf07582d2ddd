"""Speed, load and quality measurements. None of them is part of the installed package."""
