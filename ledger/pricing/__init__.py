"""What calls cost: the list prices of genai-prices, and the overrides of this installation."""
