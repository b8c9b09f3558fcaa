"""The works that built-in plugins cite. The report lists equal strings once."""

HIDDEN_CONFOUNDING = '"When Shift Happens - Confounding Is to Blame".'
CAUSAL_FEATURES = '"A Shift in Perspective on Causality in Domain Generalization".'
CONTROL_VARIABLES = (
    "Pfeuffer, Rane, Ritter and Greven, "
    '"Controlling for Omitted Variable Bias in Deep Neural Networks".'
)
DROP_ATTRIBUTION = (
    'Cai, Namkoong and Yadlowsky, "Diagnosing Model Performance Under Distribution Shift".'
)
ROBUSTNESS_VALUE = (
    'Cinelli and Hazlett, "Making Sense of Sensitivity: Extending Omitted Variable Bias".'
)
RESIDUAL_COVARIANCE = (
    'Shah and Peters, "The Hardness of Conditional Independence Testing and the Generalised '
    'Covariance Measure".'
)
IRM = 'Arjovsky and others, "Invariant Risk Minimization".'
VREX = 'Krueger and others, "Out-of-Distribution Generalization via Risk Extrapolation".'
GROUP_DRO = 'Sagawa and others, "Distributionally Robust Neural Networks for Group Shifts".'
