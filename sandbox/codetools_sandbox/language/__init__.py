"""The script language: `rules` and `modules` say what is allowed, and `compiler` is the way in."""
