"""What the live demos compute. The web tabs, the API and the command line all call these functions."""
