"""What the model file declares, before it meets any data."""
