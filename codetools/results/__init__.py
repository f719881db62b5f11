"""What a run gives back, and its forms: `reply` for the model, `display` for people, `json_form` for programs."""
