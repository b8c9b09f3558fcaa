"""Changes to the inputs, fitted on each training set."""
