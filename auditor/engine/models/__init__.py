"""Gets predictions: from a method that is fitted here, or from the user's own model."""
