"""What all neural plugins share: the device, the networks and the one training loop.

Every module here imports torch, so import them only once a job runs. Tensors are always made on a
named device, never on torch's default one.
"""
