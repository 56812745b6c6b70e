"""Features: stages that turn sounds and tone lists into predictors."""
