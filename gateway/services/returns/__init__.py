"""Returns of goods, from the RMA number to the inspection."""
