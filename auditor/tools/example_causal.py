from auditor.tools.examples import causal_features_example

__all__ = ["causal_features_example"]
