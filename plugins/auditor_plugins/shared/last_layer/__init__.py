"""A ridge-penalised additive last layer, for many penalties and folds at once.

    g(E[y]) = intercept + Φβ + Bγ,    minimising  deviance / 2 + λ|β|² / 2

For the softmax, each class has its own intercept, β and γ, which sum to 0 over the classes. For
cumulative logits, each cut between grades has its own intercept, and they share β and γ.

It is written in what numpy and torch have in common, so one code runs on arrays for the CPU and on
tensors for a GPU. It imports numpy alone, and torch only when it is given a device.
"""
