"""What `sandbox` serves: each fake processor, with the payments and orders that it starts with."""
