"""What several plugins need and the API cannot hold, since it takes torch or XGBoost."""
