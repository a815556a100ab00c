"""Reading an edit: mask, diff, clean, classify and reward. Internal."""
