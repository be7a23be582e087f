"""Sessions that initialise, restore, save and log for themselves."""
