"""The simulations in Appendix D of "When Shift Happens - Confounding Is to Blame"."""
